"""What an import will do: which item each row is, and what changes. The preview and the import both follow this."""

import hashlib
import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import attrgetter
from os.path import commonprefix
from typing import Any

import msgspec

from evalhub.lib.text import as_text, dump_json

from ..models import CONTENT, Dataset, Item
from ..writing import KEPT, Entry, ItemError, checked
from .columns import ROLES, Roles, entries_of
from .limits import MAX_UNPACKED_BYTES, TOO_LARGE_UNPACKED, FileError
from .tables import Table

OUTCOMES = ("new", "changed", "unchanged", "restored", "archived", "missing")
_ROWS_PER_REPORT = 5000
_EXAMPLES = 20
_SHOWN_LENGTH = 300
_FIELDS = (*CONTENT, "source_trace_id", "source_span_id")
_values = attrgetter("key", *KEPT)
_sorted_json = msgspec.json.Encoder(order="sorted").encode

# The rows and the items are compared in a temporary database, so that their number takes no memory.
# `rows` and `items` hold a digest of each field, and `contents` and `stored` the same entries whole.
_TABLES = f"""
    PRAGMA journal_mode = OFF;
    CREATE TABLE rows (id INTEGER PRIMARY KEY, number, key, is_archived, {", ".join(_FIELDS)});
    CREATE UNIQUE INDEX one_key ON rows (key) WHERE key IS NOT NULL;
    CREATE TABLE contents (id INTEGER PRIMARY KEY, entry);
    CREATE TABLE items (id INTEGER PRIMARY KEY, key, item_id, is_archived, {", ".join(_FIELDS)});
    CREATE TABLE stored (id INTEGER PRIMARY KEY, entry);
    CREATE TABLE pairs (row INTEGER PRIMARY KEY, item UNIQUE);
    CREATE TABLE outcomes (row INTEGER PRIMARY KEY, item, outcome);
    CREATE VIEW free_rows AS SELECT * FROM rows WHERE key IS NULL AND id NOT IN (SELECT row FROM pairs);
    CREATE VIEW free_items AS SELECT * FROM items WHERE id NOT IN (SELECT item FROM pairs);
"""
# Among those that are alike in some fields, the first row is the first item, the second the second, and so on.
_PAIR_IN_ORDER = """
    CREATE TABLE i AS SELECT id, {fields}, row_number() OVER alike AS nth, count(*) OVER alike AS size
        FROM free_items WHERE input IN (SELECT input FROM free_rows) AND {items}
        WINDOW alike AS (PARTITION BY {fields} ORDER BY is_archived, id {whole});
    CREATE INDEX in_order ON i ({fields}, nth);
    INSERT INTO pairs SELECT r.id, i.id FROM (
        SELECT id, {fields}, row_number() OVER alike AS nth, count(*) OVER alike AS size
        FROM free_rows WHERE input IN (SELECT input FROM i)
        WINDOW alike AS (PARTITION BY {fields} ORDER BY is_archived, id {whole})
    ) AS r CROSS JOIN i USING ({fields}, nth) WHERE {pairs};
    DROP TABLE i;
""".replace("{whole}", "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")


@dataclass
class Difference:
    field: str
    before: str
    after: str


@dataclass
class Example:
    outcome: str
    row: int | None
    id: str | None
    input: str
    differences: list[Difference] = field(default_factory=list)


class Plan:
    """Call `read` once, and `compare` for each version of the dataset. Close it after use."""

    def __init__(self, dataset: Dataset, table: Table, roles: Roles, *, archive_missing: bool) -> None:
        self.dataset, self.table, self.roles, self.archive_missing = dataset, table, roles, archive_missing
        self.row_count, self.version, self.counts = 0, 0, Counter[str]()
        # An item keeps what the file has no column for.
        self._fields = [name for name in _FIELDS if name in roles.values()]
        self._digest = hashlib.sha256(dump_json([self._fields, archive_missing]).encode())
        self._prefix = secrets.token_hex(6)
        self._scratch = sqlite3.connect("", check_same_thread=False)
        self._scratch.executescript(_TABLES)
        self.close = self._scratch.close

    @property
    def token(self) -> str:
        """It is the same only for the same rows, and the same version of the same dataset."""
        state = f"{self._digest.hexdigest()} {self.dataset.pk if self.version else None} {self.version}"
        return hashlib.sha256(state.encode()).hexdigest()[:16]

    @property
    def summary(self) -> str:
        labels = {"missing": "not in the file" + " and archived" * self.archive_missing}
        shown = [outcome for outcome in OUTCOMES if self.counts[outcome] or outcome in ("new", "changed", "unchanged")]
        return ", ".join(f"{self.counts[outcome]:,} {labels.get(outcome, outcome)}" for outcome in shown)

    @property
    def write_count(self) -> int:
        return self.row_count - self.counts["unchanged"] + self.counts["missing"] * self.archive_missing

    def read(self) -> Iterator[int]:
        """Check every row, and yield how many are done."""
        try:
            for count, _ in enumerate(checked(self.dataset, self._store_rows()), 1):
                if count % _ROWS_PER_REPORT == 0:
                    yield count
        except ItemError as error:
            (number,) = self._scratch.execute("SELECT number FROM rows WHERE id = ?", [error.index + 1]).fetchone()
            raise self._refusal(number, error.field, str(error)) from None
        if not self.row_count:
            raise FileError("The file has no rows below its header.")

    def _store_rows(self) -> Iterator[Entry]:
        size, execute = 0, self._scratch.execute
        for number, entry in entries_of(self.table, self.roles):
            self.row_count += 1
            content = _encode(entry)
            self._digest.update(content)
            if (size := size + len(content)) > MAX_UNPACKED_BYTES:
                raise FileError(TOO_LARGE_UNPACKED)
            try:
                row = (self.row_count, number, entry.key or None, entry.is_archived, *_digests(entry))
                execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            except sqlite3.IntegrityError:
                (first,) = execute("SELECT number FROM rows WHERE key = ?", [entry.key]).fetchone()
                raise self._refusal(number, "key", f"row {first} has the id “{entry.key[:60]}” too") from None
            execute("INSERT INTO contents VALUES (?, ?)", (self.row_count, content))
            entry.key = entry.key or self._prefix
            yield entry

    def _refusal(self, number: int, role: str, reason: str) -> FileError:
        columns = "”, “".join(column for column, its_role in self.roles.items() if its_role == role)
        return FileError(f"Row {number}, column “{columns}”: {reason}.")

    def compare(self) -> None:
        """With the version that the dataset has as it is loaded."""
        self.version, execute = self.dataset.version, self._scratch.execute
        for table in ("items", "stored", "pairs", "outcomes"):
            execute(f"DELETE FROM {table}")
        for item in self.dataset.items.at(self.version).stream() if self.dataset.pk else ():
            row = (item.key, item.item_id, item.is_archived, *_digests(item))
            place = execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            execute("INSERT INTO stored VALUES (?, ?)", (place, _encode(Entry.of(item))))
        self._pair_by_id()
        self._pair_by_content()
        execute(f"""
            INSERT INTO outcomes SELECT rows.id, item, CASE
                WHEN item IS NULL THEN 'new'
                WHEN items.is_archived > rows.is_archived THEN 'restored'
                WHEN items.is_archived < rows.is_archived THEN 'archived'
                WHEN {" AND ".join(f"rows.{name} = items.{name}" for name in self._fields)} THEN 'unchanged'
                ELSE 'changed' END
            FROM rows LEFT JOIN pairs ON row = rows.id LEFT JOIN items ON items.id = item
        """)
        self.counts = Counter(dict(execute("SELECT outcome, count(*) FROM outcomes GROUP BY outcome")))
        self.counts["missing"] = self._count("free_items WHERE NOT is_archived")

    def _count(self, source: str) -> int:
        return self._scratch.execute(f"SELECT count(*) FROM {source}").fetchone()[0]

    def _pair_by_id(self) -> None:
        """An item is named by its id in files, or by the one that the API shows."""
        for condition in ("rows.key = items.key", "rows.key = items.item_id AND items.item_id != items.key"):
            try:
                self._scratch.execute(f"INSERT INTO pairs SELECT rows.id, items.id FROM items JOIN rows ON {condition}")
            except sqlite3.IntegrityError:
                raise FileError("Two rows name one item: by its id in files, and by its id in the API.") from None

    def _pair_by_content(self) -> None:
        """A row without an id is an item that equals it, or else one with its input. Active items come first."""
        others = [name for name in CONTENT[1:] if name in self._fields]
        alike = [*(["input", name] for name in others if len(others) > 1), ["input"]]
        passes = [(["input", *others], "true", "true")]
        # With fewer rows than items, nothing tells which of the items the rows are.
        passes += [
            (names, items, "r.size >= i.size") for items in ("NOT is_archived", "is_archived") for names in alike
        ]
        for names, items, pairs in passes:
            if self._count("(SELECT 1 FROM free_items LIMIT 1)") and self._count("(SELECT 1 FROM free_rows LIMIT 1)"):
                self._scratch.executescript(_PAIR_IN_ORDER.format(fields=", ".join(names), items=items, pairs=pairs))

    def warnings(self) -> Iterator[str]:
        paired = "pairs JOIN rows ON rows.id = row JOIN items ON items.id = item"
        if count := self._count(f"{paired} WHERE rows.input != items.input"):
            yield (
                f"Rows whose id is that of an item with another input: {count:,}. They replace those items. "
                "If the ids belong to another sheet, leave their column out."
            )
        if count := self._count("free_rows WHERE input IN (SELECT input FROM free_items)"):
            yield (
                f"Rows whose input several items have: {count:,}. They are added as new. "
                "To change one of those items, give the row its id."
            )

    def examples(self) -> list[Example]:
        """The first few of each outcome, but for the unchanged."""
        examples = []
        for outcome in ("changed", "restored", "archived", "new"):
            for number, item, entry in self._rows(f"outcome = '{outcome}' ORDER BY row LIMIT {_EXAMPLES}"):
                differences = filter(None, (_difference(name, item, entry) for name in self._fields if item))
                key = item.key if item else None
                examples.append(Example(outcome, number, key, _shown(entry.input), list(differences)))
        examples += [Example("missing", None, one.key, _shown(one.input)) for one in islice(self._missing(), _EXAMPLES)]
        return examples

    def entries(self) -> Iterator[Entry]:
        """What to write."""
        for _, before, entry in self._rows("outcome != 'unchanged' ORDER BY row"):
            given = {name: getattr(entry, name) for name in ("is_archived", *self._fields)}
            yield replace(before, **given) if before else entry
        for item in self._missing() if self.archive_missing else ():
            yield replace(item, is_archived=True)

    def _rows(self, condition: str) -> Iterator[tuple[int, Entry | None, Entry]]:
        """Each row's number, the item that it is, and the row."""
        joined = "outcomes JOIN rows ON rows.id = row JOIN contents ON contents.id = row"
        for row, number, before, content in self._scratch.execute(
            f"SELECT row, number, stored.entry, contents.entry FROM {joined} LEFT JOIN stored ON stored.id = item "
            f"WHERE {condition}"
        ):
            entry = _decode(content)
            entry.key = entry.key or f"{self._prefix}-{row}"
            yield number, _decode(before) if before else None, entry

    def _missing(self) -> Iterator[Entry]:
        query = "SELECT entry FROM free_items JOIN stored USING (id) WHERE NOT is_archived ORDER BY id"
        return (_decode(entry) for (entry,) in self._scratch.execute(query))


def _encode(entry: Entry) -> bytes:
    return msgspec.json.encode(_values(entry))


def _decode(content: bytes) -> Entry:
    return Entry(*msgspec.json.decode(content))


def _digests(item: Entry | Item) -> list[bytes]:
    """The order of an object's keys is no difference. Short values stand for themselves."""
    texts = [_sorted_json(getattr(item, name)) for name in _FIELDS]
    return [text if len(text) < 12 else hashlib.blake2b(text, digest_size=12).digest() for text in texts]


def _shown(value: Any, start: int = 0) -> str:
    text = as_text(value) or ""
    return "…" * bool(start) + text[start : start + _SHOWN_LENGTH] + "…" * (len(text) > start + _SHOWN_LENGTH)


def _difference(name: str, item: Entry, entry: Entry) -> Difference | None:
    """Long texts are shown from shortly before the place where they part."""
    values = getattr(item, name), getattr(entry, name)
    if _sorted_json(values[0]) == _sorted_json(values[1]):
        return None
    texts = [as_text(value) or "" for value in values]
    if texts[0] == texts[1]:
        texts = [dump_json(value) for value in values]
    alike = len(commonprefix(texts))  # noqa: RUF071 (they are no paths)
    start = alike - 60 if alike > _SHOWN_LENGTH - 60 else 0
    return Difference(ROLES[name], _shown(texts[0], start), _shown(texts[1], start))
