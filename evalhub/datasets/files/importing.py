"""Imports a file into a dataset, all or nothing. The page, the API and the command all come here."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile

from evalhub.lib.text import as_text, clean
from evalhub.masking.masks import mask_of

from ..models import Dataset
from ..services import save_dataset
from ..writing import ItemError, StaleError, Writer, checked, wait_out_dead_writer
from .columns import Roles, guess_roles
from .limits import FileError
from .plans import OUTCOMES, Example, Plan
from .tables import Table, reading

_SAMPLE_ROWS = 8
_ATTEMPTS = 3
_REMEMBERED_HEADERS = 10


class PlanChangedError(FileError):
    def __init__(self) -> None:
        super().__init__("The dataset or the file has changed since the preview. Look at the new preview first.")


class Progress(NamedTuple):
    read: int
    stored: int = 0
    to_store: int = 0


@dataclass
class Import:
    """What is asked for, and then what has been found. All that was found before a refusal is still there after it."""

    dataset: Dataset
    file: UploadedFile
    table: Table
    archive_missing: bool = False
    # The role of each column in order, in place of a guess.
    chosen_roles: list[str] = field(default_factory=list)

    roles: Roles = field(default_factory=dict)
    sample: list[tuple[int, list[str]]] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    summary: str = ""
    token: str = ""

    def preview(self) -> None:
        """Raises FileError."""
        for _ in self._steps(None, "", is_dry=True):
            pass

    def run(self, author: User | None, token: str = "") -> Iterator[Progress]:
        """With a preview's token, this does what that showed or raises PlanChangedError. Raises FileError."""
        return self._steps(author, token, is_dry=False)

    def _steps(self, author: User | None, token: str, *, is_dry: bool) -> Iterator[Progress]:
        table, dataset = self.table, self.dataset
        assert self.file.file
        table.earlier_inputs = [name for roles in self._earlier for name, role in roles.items() if role == "input"]
        with reading(table, self.file.name or "", self.file.file):
            self._choose_roles()
            with closing(Plan(dataset, table, self.roles, archive_missing=self.archive_missing)) as plan:
                yield from map(Progress, plan.read())
                try:
                    if is_dry:
                        plan.compare()
                    else:
                        yield from self._write(plan, author, token)
                        self._remember_roles()
                except ValidationError as error:
                    raise FileError(error.messages[0]) from None
                except ItemError as error:
                    raise FileError(f"In the item {error.key}, with what it keeps: {error}.") from None
                self.counts = {outcome: plan.counts[outcome] for outcome in OUTCOMES}
                self.examples, self.summary, self.token = plan.examples(), plan.summary, plan.token
                table.notes += plan.warnings()

    @property
    def _earlier(self) -> list[Roles]:
        return self.dataset.column_choices or []

    def _earlier_roles(self) -> Roles:
        """Those chosen for the same columns before, unless columns are named now."""
        table = self.table
        earlier = next((roles for roles in self._earlier if roles.keys() == set(table.columns)), None)
        if not earlier or any(table.named.values()):
            return {}
        table.note("The columns are used as they were in the last import with this header.")
        return {column: earlier[column] for column in table.columns}

    def _remember_roles(self) -> None:
        """What would be guessed anyway is not kept."""
        unaided = replace(self.table, named={}, doubts=[])
        is_choice = guess_roles(unaided) != self.roles or bool(unaided.doubts)
        choices = [self.roles] * is_choice + [roles for roles in self._earlier if roles.keys() != self.roles.keys()]
        if choices != self._earlier:
            Dataset.objects.filter(pk=self.dataset.pk).update(column_choices=choices[:_REMEMBERED_HEADERS])

    def _choose_roles(self) -> None:
        table = self.table
        chosen = dict(zip(table.columns, self.chosen_roles, strict=False))
        self.roles = chosen or self._earlier_roles() or guess_roles(table)
        self.sample = [
            (number, [clean((as_text(record.get(column)) or "")[:200]) for column in table.columns])
            for number, record in islice(table.records(), _SAMPLE_ROWS)
        ]
        if table.doubts:
            raise FileError(" ".join(table.doubts))

    def _write(self, plan: Plan, author: User | None, token: str) -> Iterator[Progress]:
        """A new dataset is saved only once the whole file has proved readable."""
        dataset = self.dataset
        for _ in range(_ATTEMPTS):
            if dataset.pk:
                wait_out_dead_writer(dataset)
            plan.compare()
            if token and token != plan.token:
                raise PlanChangedError
            if not dataset.pk:
                save_dataset(dataset)
            summary = f"Imported {mask_of(dataset.project_id).text(clean(self.file.name or ''))}: {plan.summary}"
            with suppress(StaleError):
                for stored in Writer(dataset, checked(dataset, plan.entries()), summary, author, based_on=plan.version):
                    yield Progress(plan.row_count, stored, plan.write_count)
                return
        raise StaleError(dataset)
