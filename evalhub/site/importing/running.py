"""One import from start to end: the checks before it, the lists that it reads, and how far it has got with each."""

import fcntl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from queue import SimpleQueue
from threading import Thread
from typing import Any, Protocol

import click
from django.conf import settings
from django.db import connection

from evalhub.datasets.models import fingerprint
from evalhub.media.errors import StorageError
from evalhub.projects import audit
from evalhub.projects.models import ApiKey, Project
from scoring.langsmith.reading import read_time

from ..cli.schema import explaining_failures, refuse_newer_database
from .copying import Copier, Kind
from .models import SOURCES, Bookmark, Copy, of_all_sources
from .paging import Listing, Page
from .remote import ForbiddenError, MissingError, Remote, SourceError, StoppedError
from .report import print_report

_SECONDS_BETWEEN_LINES = 5
BEGINNING = "1970-01-01T00:00:00Z"
_AGAIN = "Run the same command again to go on from here."


class Import(Copier):
    def __init__(self, project: Project, remote: Remote, source: str, since: datetime) -> None:
        super().__init__(project, remote, source)
        self.since = since.isoformat().replace("+00:00", "Z")
        self.is_partial = self.since > BEGINNING
        self.bookmarks = Bookmark.objects.filter(project=project, source=source)
        # How many records of a kind the source says that it has, where it says so.
        self.totals: dict[str, int] = {}
        # What the source does not offer, and the lists that it failed to give in full.
        self.absent: list[str] = []
        self.failures: list[str] = []
        # The first answer that the keys may not read something.
        self.refusal = ""
        # The count of each kind that the progress has shown last.
        self._shown: dict[str, int] = {}

    def read(self, kind: type[Kind], listing: Listing, then: Callable[[list[Any]], object] | None = None) -> None:
        """Copy a long list page by page, from where an earlier attempt has got to. `then` gets each page too."""
        with self._bookmark(kind, listing.path, listing.query) as bookmark:
            count, shown = 0, time.monotonic()
            for page in _one_ahead(_resumed(listing, bookmark)) if not bookmark.is_done else ():
                self.copy(kind, page.records)
                if then:
                    then(page.records)
                if page.gap:
                    self.failures.append(f"One of the {kind.name} could not be read. {page.gap}")
                bookmark.position, count = page.next or {}, count + len(page.records)
                bookmark.is_done = page.next is None
                bookmark.save()
                if time.monotonic() - shown > _SECONDS_BETWEEN_LINES or (bookmark.is_done and count):
                    self._show_progress(kind)
                    shown = time.monotonic()

    def read_whole(
        self,
        kind: type[Kind],
        records: Iterable[Any],
        part: object = "",
        *,
        in_rounds: bool = False,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Copy records that are read from their start at each attempt. `part` tells apart the lists of one kind.

        `then` is called once all have been read.
        """
        with self._bookmark(kind, part) as bookmark:
            if not bookmark.is_done:
                (self.copy_in_rounds if in_rounds else self.copy)(kind, records)
                if then:
                    then()
                bookmark.is_done = True
                bookmark.save()
                self._show_progress(kind)

    def each(self, kind: type[Kind], listing: Iterable[Any]) -> list[dict[str, Any]]:
        """The records of a short list, which lead to other lists."""
        found = []
        with self.noting_failures(kind):
            for record in listing:
                found.append(record)
        return [record for record in found if isinstance(record, dict) and record.get("id")]

    @contextmanager
    def noting_failures(self, kind: type[Kind]) -> Iterator[None]:
        """A list that cannot be read costs no other."""
        try:
            yield
        except MissingError as error:
            self.absent.append(f"The source offers no {kind.name}. {error}")
        except SourceError as error:
            self.failures.append(f"Not all {kind.name} could be read. {error}")
            self.refusal = self.refusal or (str(error) if isinstance(error, ForbiddenError) else "")

    @contextmanager
    def _bookmark(self, kind: type[Kind], *identity: object) -> Iterator[Bookmark]:
        key = fingerprint(kind.name, self.since, *identity)
        with self.noting_failures(kind):
            yield self.bookmarks.filter(key=key).first() or Bookmark(project=self.project, source=self.source, key=key)

    def _show_progress(self, kind: type[Kind]) -> None:
        if (count := self.copies(kind).count()) > self._shown.get(kind.name, 0):
            total = f" of {total:,}" if (total := self.totals.get(kind.name, 0)) >= count else ""
            click.echo(f"{kind.name.capitalize()} read: {count:,}{total}", err=True)
            self._shown[kind.name] = count


def _resumed(listing: Listing, bookmark: Bookmark) -> Iterator[Page]:
    """A source may refuse a cursor that it gave long ago. The list is then read from its start."""
    pages = listing.pages(bookmark.position)
    try:
        yield next(pages)
    except SourceError as error:
        if not bookmark.position or type(error) is not SourceError:
            raise
        pages = listing.pages({})
    yield from pages


def _one_ahead(pages: Iterator[Page]) -> Iterator[Page]:
    """The source makes the next page while the caller writes this one. No exit waits for a page that is on its way."""
    arriving = SimpleQueue[Page | Exception | None]()

    def fetch() -> None:
        try:
            arriving.put(next(pages, None))
        except Exception as error:  # noqa: BLE001 (it is raised in the caller's thread)
            arriving.put(error)

    fetch()
    while (page := arriving.get()) is not None:
        if isinstance(page, Exception):
            raise page
        Thread(target=fetch, daemon=True).start()
        yield page


class Source(Protocol):
    remote: Remote
    secret: str
    # The path at which the source has evalhub's description of its project, if it is an evalhub.
    settings_path: str
    # The name of its command.
    command: str
    # Its address and its project, as `import langfuse` knows them if it can read them. `identify` sets this.
    origin: tuple[str, str]

    def identify(self) -> tuple[str, str]:
        """The id and the name of the project or the workspace that the keys open."""

    def copy(self, job: Import) -> None:
        """Read all its lists, each after those that its records refer to."""


def run(source: Source, slug: str | None, since: datetime) -> None:
    """Raises ClickException."""
    with explaining_failures():
        if refuse_newer_database():
            raise StoppedError(
                f"The database {connection.settings_dict['NAME']} is empty or not up to date. If the server uses "
                "another, set EVALHUB_DATA_DIR or DATABASE_URL as for it. Otherwise start `evalhub serve` once."
            )
        project = _project(slug)
        try:
            id, name = source.identify()
        except (SourceError, LookupError, TypeError, ValueError) as error:
            raise StoppedError(f"{source.remote.address} does not answer as the source's API would. {error}") from None
        _refuse_itself(project, source)
        job = Import(project, source.remote, fingerprint(source.remote.address, id), since)
        with _alone(project):
            _refuse_other_api(job, source)
            verb = "Going on with the import of" if job.bookmarks.exists() else "Importing"
            click.echo(f"{verb} “{name}” from {source.remote.address} into “{project}”.", err=True)
            if days := project.retention_days:
                click.echo(f"This project keeps traces for {days} days, so older ones will be deleted again.", err=True)
            try:
                source.copy(job)
            except (StoppedError, StorageError) as error:
                raise StoppedError(f"{error} {_AGAIN}") from None
            except KeyboardInterrupt:
                raise StoppedError(f"The import was interrupted. {_AGAIN}") from None
            job.bookmarks.delete()
        if job.refusal and not Copy.objects.filter(project=project, source=job.source).exists():
            raise StoppedError(f"Nothing was imported. {job.refusal} Use keys that may read.")
        audit.record(project.pk, f"Imported {job.written.total():,} records of “{name}” from {source.remote.address}")
        if job.is_partial:
            job.absent.append(f"Traces, scores and experiments from before {job.since}, which --since leaves out.")
        print_report(job, job.totals, [*job.absent, *job.failures])
        if job.failures:
            raise StoppedError("The source did not give all its records. Run the same command again to get the rest.")


def _project(slug: str | None) -> Project:
    """The Demo is no candidate unless it is named."""
    projects = Project.objects.filter(is_deleted=False)
    found = list(projects.filter(slug=slug) if slug else projects.filter(is_demo=False))
    if len(found) == 1:
        return found[0]
    if not (slugs := ", ".join(projects.values_list("slug", flat=True))):
        raise StoppedError("There is no project here yet. Sign in to the server, and make one.")
    raise StoppedError(f"{f'There is no project {slug!r}. ' if slug else ''}Give --project, with one of {slugs}.")


def _refuse_itself(project: Project, source: Source) -> None:
    """Two servers may have been given the same keys, so the project's time of creation decides."""
    if ApiKey.objects.filter(project=project, secret_hash=ApiKey.hash(source.secret)).exists():
        with suppress(SourceError, StoppedError, LookupError, TypeError, ValueError):
            described = Remote(source.remote.address, {"X-API-Key": source.secret}).get(source.settings_path)
            if abs(read_time(described["created_at"]) - project.created_at).total_seconds() < 0.001:
                raise click.ClickException(
                    f"The address and the keys are those of “{project}” itself. Give those of the source."
                )


def _refuse_other_api(job: Import, source: Source) -> None:
    """An evalhub gives a record another id through each of its APIs, so reading both would double it."""
    sources, origin = of_all_sources(job.project, SOURCES), fingerprint(*source.origin)
    for other in sources.filter(digest=origin).exclude(state=source.command):
        if Copy.objects.filter(project=job.project, source=other.local_id).exists():
            raise click.ClickException(
                f"“{job.project}” has this source's records from `evalhub import {other.state}`, and this command "
                "would double them. Run that one again, or import into another project."
            )
    described = {"local_id": job.source, "digest": origin, "state": source.command}
    Copy.objects.update_or_create(project=job.project, source="", kind=SOURCES, key=job.source, defaults=described)


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    """The system takes the lock away from a process that is killed."""
    settings.DATA_DIR.mkdir(parents=True, exist_ok=True)
    with (settings.DATA_DIR / f"import-{project.pk}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoppedError(f"Another import into “{project}” is running. Wait for it to end.") from None
        yield
