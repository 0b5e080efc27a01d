"""Sets a folder beside a project. The lock file remembers what both were when they last agreed."""

import hashlib
import itertools
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from evaluators.files.formats import FolderError, read_text

from .client import Client
from .synced_resources import KINDS, Body, Evaluators, Kind, Modules

LOCK_FILE = "evalhub.lock"
_RESERVED_KEYS = ("rules", "pyproject", "ruff", "lib")


@dataclass
class Item:
    """A module, an evaluator or a rule. Either side may lack it."""

    kind: Kind
    key: str
    local: Body | None
    remote: Body | None = None
    id: str = ""
    revision: int = 0
    # The fingerprint that both sides last had. None if they never met.
    agreed: str | None = None
    # What the server said of it.
    row: Body = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.kind.name} {self.key}"

    @property
    def differs(self) -> bool:
        return fingerprint(self.local) != fingerprint(self.remote)

    @property
    def changed_here(self) -> bool:
        return self.differs and fingerprint(self.local) != self.agreed

    @property
    def changed_there(self) -> bool:
        return self.differs and fingerprint(self.remote) != self.agreed


def fingerprint(body: Body | None) -> str | None:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()[:16] if body else None


class Comparison:
    def __init__(self, folder: Path, client: Client) -> None:
        self._path = folder / LOCK_FILE
        try:
            self._lock = json.loads(read_text(self._path)) if self._path.exists() else {}
        except ValueError:
            raise FolderError(
                f"{LOCK_FILE} is damaged, perhaps by a merge. Take either side's version of it."
            ) from None
        # One folder can serve several projects, such as staging and production.
        self._project = f"{client.address}/project/{client.call('GET', '/api/public/projects')['data'][0]['id']}"
        self.items: list[Item] = []
        for kind in KINDS:
            self.items += self._pair(kind, kind.read_folder(folder), list(client.rows(kind.path))[::-1])

    def _pair(self, kind: Kind, local: dict[str, Body], rows: list[Body]) -> list[Item]:
        locked = self._lock.get(self._project, {}).get(kind.name, {})
        items = {key: Item(kind, key, local.get(key)) for key in [*local, *locked]}
        for key, entry in locked.items():
            items[key].id, items[key].agreed = entry["id"], entry["fingerprint"]
        evaluator_keys = {item.id: item.key for item in self.items if item.kind is Evaluators}
        for row in rows:
            remote = kind.from_server(row, evaluator_keys)
            if kind is Modules:
                item = items.get(remote["name"]) or Item(kind, remote["name"], None)
            else:
                item = _item_for(row, list(items.values())) or Item(kind, _free_key(row["name"], items), None)
            item.id, item.revision, item.remote, item.row = row.get("id", ""), row.get("revision", 0), remote, row
            items[item.key] = item
        # A file that was renamed is the same evaluator, if its name is.
        for old in [item for item in items.values() if item.remote and not item.local and item.agreed]:
            if new := next(
                (i for i in items.values() if _is_unpaired(i) and _name(i.local) == _name(old.remote)), None
            ):
                new.id, new.revision, new.remote, new.agreed = old.id, old.revision, old.remote, old.agreed
                new.row = old.row
                del items[old.key]
        return list(items.values())

    def save(self) -> None:
        """Record what agrees now. What does not keeps what it last agreed on."""
        record: dict[str, dict[str, dict[str, str]]] = {}
        for item in self.items:
            if agreed := item.agreed if item.differs else fingerprint(item.local):
                record.setdefault(item.kind.name, {})[item.key] = {"id": item.id, "fingerprint": agreed}
        self._path.write_text(json.dumps(self._lock | {self._project: record}, indent=2, sort_keys=True) + "\n")


def _item_for(row: Body, items: list[Item]) -> Item | None:
    """The one that has its id, or else a file of the same name that has not met this project yet."""
    by_id = (item for item in items if item.id == row["id"])
    by_name = (item for item in items if _is_unpaired(item) and _name(item.local) == row["name"])
    return next(itertools.chain(by_id, by_name), None)


def _is_unpaired(item: Item) -> bool:
    return bool(item.local) and not item.id


def _name(body: Body | None) -> str | None:
    return body["name"] if body else None


def _free_key(name: str, taken: dict[str, Item]) -> str:
    """A name for its files that is not taken, and hides no Python module from the other evaluators."""
    stem = re.sub(r"[\W_]+", "-", name.lower()).strip("-")[:50] or "unnamed"
    stem += "-check" if stem in sys.stdlib_module_names or stem in _RESERVED_KEYS else ""
    used = {key.lower() for key in taken}
    return next(key for key in itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2))) if key not in used)
