"""What an import will do: which item each row is, and what changes. The preview and the import both follow this."""

import hashlib
import re
import secrets
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product
from operator import attrgetter
from typing import Any

import msgspec

from evalhub.lib.text import as_text, dump_json

from ..models import CONTENT, Dataset, Item
from ..writing import KEPT, Entry, ItemError, checked, masker
from .columns import ROLES, Roles, entries_of
from .differences import Difference, difference, shown, sorted_json
from .limits import MAX_UNPACKED_BYTES, TOO_LARGE_UNPACKED, FileError
from .names import plain_name
from .tables import Table

OUTCOMES = ("new", "changed", "unchanged", "restored", "archived", "missing")
_ROWS_PER_REPORT = 5000
_EXAMPLES = 20
_FIELDS = (*CONTENT, "source_trace_id", "source_span_id")
_compared = attrgetter(*_FIELDS)
_values = attrgetter("key", *KEPT)
_COMPARED = ", ".join((*_FIELDS, "loose_input"))
_IS_WRITTEN = "(outcome != 'unchanged' OR gives_id)"
_INPUTS = ("input", "loose_input")
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
# The ids that evalhub gives to a row, now and in earlier releases, and to an observation. A typed item gets a UUID.
_MADE_UP = re.compile(r"[0-9a-f]{12,16}-\d+|span-.+-[0-9a-f]{6}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

# The rows and the items are compared in a temporary database, so that their number takes no memory.
# `rows` and `items` hold a digest of each field, and `contents` and `stored` the same entries whole.
_TABLES = f"""
    PRAGMA journal_mode = OFF;
    CREATE TABLE rows (id INTEGER PRIMARY KEY, number, key, loose_key, is_archived, {_COMPARED});
    CREATE UNIQUE INDEX one_key ON rows (key) WHERE key IS NOT NULL;
    CREATE TABLE contents (id INTEGER PRIMARY KEY, entry);
    CREATE TABLE items (id INTEGER PRIMARY KEY, key, loose_key, item_id, is_archived, {_COMPARED});
    CREATE TABLE stored (id INTEGER PRIMARY KEY, entry);
    CREATE TABLE pairs (row INTEGER PRIMARY KEY, item UNIQUE);
    CREATE TABLE outcomes (row INTEGER PRIMARY KEY, item, gives_id, outcome);
    CREATE VIEW free_rows AS SELECT * FROM rows WHERE key IS NULL AND id NOT IN (SELECT row FROM pairs);
    CREATE VIEW rows_with_new_ids AS SELECT * FROM rows WHERE key IS NOT NULL AND id NOT IN (SELECT row FROM pairs);
    CREATE VIEW free_items AS SELECT * FROM items WHERE id NOT IN (SELECT item FROM pairs);
    CREATE VIEW items_without_ids AS SELECT * FROM free_items WHERE loose_key IS NULL;
"""
# Most inputs are in one row and one item. Those need no further look.
_PAIR_SINGLES = """
    INSERT INTO pairs SELECT max(row), max(item) FROM (
        SELECT loose_input, id AS row, NULL AS item FROM {rows} UNION ALL SELECT loose_input, NULL, id FROM {items}
    ) GROUP BY loose_input HAVING count(row) = 1 AND count(item) = 1 ORDER BY 1
"""
# Among those that are alike in some fields, the first row is the first item, the second the second, and so on.
_PAIR_IN_ORDER = """
    CREATE TABLE i AS SELECT id, {fields}, row_number() OVER alike AS nth, count(*) OVER alike AS size
        FROM {items} WHERE loose_input IN (SELECT loose_input FROM {rows}) AND {state}
        WINDOW alike AS (PARTITION BY {fields} ORDER BY is_archived, id {whole});
    CREATE INDEX in_order ON i ({fields}, nth);
    INSERT INTO pairs SELECT r.id, i.id FROM (
        SELECT id, {fields}, row_number() OVER alike AS nth, count(*) OVER alike AS size
        FROM {rows} WHERE loose_input IN (SELECT loose_input FROM {items})
        WINDOW alike AS (PARTITION BY {fields} ORDER BY is_archived, id {whole})
    ) AS r CROSS JOIN i USING ({fields}, nth) WHERE {pairs};
    DROP TABLE i;
""".replace("{whole}", "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")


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
        self.row_count, self._written_rows, self.version, self.counts = 0, 0, 0, Counter[str]()
        # An item keeps what the file has no column for.
        self._fields = [name for name in _FIELDS if name in roles.values()]
        # That holds for the keys of its metadata too, unless a column is the whole metadata.
        keys = [column for column, role in roles.items() if role == "metadata"]
        self._metadata_keys = set() if "metadata" in map(plain_name, keys) else set(keys)
        self._has_uuids = False
        self._digest = hashlib.sha256(dump_json([self._fields, keys, archive_missing]).encode())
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
        listed = [outcome for outcome in OUTCOMES if self.counts[outcome] or outcome in ("new", "changed", "unchanged")]
        return ", ".join(f"{self.counts[outcome]:,} {labels.get(outcome, outcome)}" for outcome in listed)

    @property
    def write_count(self) -> int:
        return self._written_rows + self.counts["missing"] * self.archive_missing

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
        mask = masker(self.dataset)
        for number, given in entries_of(self.table, self.roles):
            # Rows are compared with the items as they would be stored.
            entry = mask(given)
            self.row_count += 1
            content = _encode(entry)
            self._digest.update(content)
            if (size := size + len(content)) > MAX_UNPACKED_BYTES:
                raise FileError(TOO_LARGE_UNPACKED)
            self._has_uuids = self._has_uuids or bool(_UUID.fullmatch(entry.key))
            try:
                row = (self.row_count, number, entry.key or None, _loose_key(entry.key), entry.is_archived)
                execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, *_digests(entry)))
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
            content = _encode(entry := Entry.of(item))
            if self._metadata_keys and isinstance(entry.metadata, dict):
                entry.metadata = {key: one for key, one in entry.metadata.items() if key in self._metadata_keys} or None
            row = (item.key, self._given_key(item), item.item_id, item.is_archived, *_digests(entry))
            place = execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            execute("INSERT INTO stored VALUES (?, ?)", (place, content))
        self._pair_by_id()
        self._pair_by_content("rows_with_new_ids", "items_without_ids")
        self._pair_by_content("free_rows", "free_items")
        execute(f"""
            INSERT INTO outcomes SELECT rows.id, item, rows.key != items.key AND items.loose_key IS NULL, CASE
                WHEN item IS NULL THEN 'new'
                WHEN items.is_archived > rows.is_archived THEN 'restored'
                WHEN items.is_archived < rows.is_archived THEN 'archived'
                WHEN {" AND ".join(f"rows.{name} = items.{name}" for name in self._fields)} THEN 'unchanged'
                ELSE 'changed' END
            FROM rows LEFT JOIN pairs ON row = rows.id LEFT JOIN items ON items.id = item
        """)
        self.counts = Counter(dict(execute("SELECT outcome, count(*) FROM outcomes GROUP BY outcome")))
        self.counts["missing"] = self._count("free_items WHERE NOT is_archived")
        self._written_rows = self._count(f"outcomes WHERE {_IS_WRITTEN}")

    def _given_key(self, item: Item) -> str | None:
        """The item's id, loosely, if a person gave it one. Beside a file of UUIDs, a UUID counts as given."""
        is_made_up = _MADE_UP.fullmatch(item.key) or (not self._has_uuids and _UUID.fullmatch(item.key))
        return None if is_made_up and item.key == item.item_id else _loose_key(item.key) or item.key

    def _count(self, source: str) -> int:
        return self._scratch.execute(f"SELECT count(*) FROM {source}").fetchone()[0]

    def _pair_by_id(self) -> None:
        """An item is named by its id in files, or by the one that the API shows."""
        for condition in ("rows.key = items.key", "rows.key = items.item_id AND items.item_id != items.key"):
            try:
                self._scratch.execute(f"INSERT INTO pairs SELECT rows.id, items.id FROM items JOIN rows ON {condition}")
            except sqlite3.IntegrityError:
                raise FileError("Two rows name one item: by its id in files, and by its id in the API.") from None
        self._scratch.execute(
            "INSERT OR IGNORE INTO pairs SELECT r.id, i.id FROM rows_with_new_ids r JOIN free_items i USING (loose_key)"
        )

    def _pair_by_content(self, rows: str, items: str) -> None:
        """A row is an item that equals it, or else one with its input. Active items come first."""
        if not self._count(f"(SELECT 1 FROM {rows} LIMIT 1)") or not self._count(f"(SELECT 1 FROM {items} LIMIT 1)"):
            return
        self._scratch.execute(_PAIR_SINGLES.format(rows=rows, items=items))
        others = [name for name in CONTENT[1:] if name in self._fields]
        hints = [*([name] for name in others if len(others) > 1), []]
        passes = [([input, *others], "true", "true") for input in _INPUTS]
        # With fewer rows than items, nothing tells which of the items the rows are.
        passes += [
            ([input, *names], state, "r.size >= i.size")
            for state, input, names in product(("NOT is_archived", "is_archived"), _INPUTS, hints)
        ]
        for names, state, pairs in passes:
            if not self._count_alike(rows, items):
                break
            parts = {"rows": rows, "items": items, "fields": ", ".join(names), "state": state, "pairs": pairs}
            self._scratch.executescript(_PAIR_IN_ORDER.format(**parts))

    def _count_alike(self, rows: str, items: str) -> int:
        return self._count(f"{rows} WHERE loose_input IN (SELECT loose_input FROM {items})")

    def warnings(self) -> Iterator[str]:
        paired = "pairs JOIN rows ON rows.id = row JOIN items ON items.id = item"
        if count := self._count(f"{paired} WHERE rows.loose_input != items.loose_input"):
            yield (
                f"Rows whose id is that of an item with another input: {count:,}. They replace those items. "
                "If the ids belong to another sheet, leave their column out."
            )
        if count := self._count_alike("free_rows", "free_items"):
            yield (
                f"Rows whose input several items have: {count:,}. They are added as new. "
                "To change one of those items, give the row its id."
            )
        if count := self._count("outcomes WHERE gives_id"):
            yield f"Rows with a new id and the input of an item that had none: {count:,}. Those items take the ids."
        if count := self._count_alike("rows_with_new_ids", "free_items"):
            yield (
                f"Rows with a new id and the input of an item that the file lacks: {count:,}. They are added as new. "
                "If they are those items, leave the id column out."
            )

    def examples(self) -> list[Example]:
        """The first few of each outcome, but for the unchanged."""
        examples = []
        for outcome in ("changed", "restored", "archived", "new"):
            for number, item, entry in self._rows(f"outcome = '{outcome}' ORDER BY row LIMIT {_EXAMPLES}"):
                differences = [
                    difference(ROLES[name], getattr(item, name), getattr(entry, name)) for name in self._fields if item
                ]
                key = item.key if item else None
                examples.append(Example(outcome, number, key, shown(entry.input), list(filter(None, differences))))
        examples += [Example("missing", None, one.key, shown(one.input)) for one in islice(self._missing(), _EXAMPLES)]
        return examples

    def entries(self) -> Iterator[Entry]:
        """What to write."""
        for _, _, entry in self._rows(f"{_IS_WRITTEN} ORDER BY row"):
            yield entry
        for item in self._missing() if self.archive_missing else ():
            yield replace(item, is_archived=True)

    def _rows(self, condition: str) -> Iterator[tuple[int, Entry | None, Entry]]:
        """Each row's number, the item that it is, and what that is to be."""
        joined = "outcomes JOIN rows ON rows.id = row JOIN contents ON contents.id = row"
        for row, number, gives_id, stored, content in self._scratch.execute(
            f"SELECT row, number, gives_id, stored.entry, contents.entry FROM {joined} "
            f"LEFT JOIN stored ON stored.id = item WHERE {condition}"
        ):
            before, entry = _decode(stored) if stored else None, _decode(content)
            if before:
                entry.key, entry.new_key = before.key, entry.key if gives_id else ""
                self._keep(before, entry)
            entry.key = entry.key or f"{self._prefix}-{row}"
            yield number, before, entry

    def _keep(self, before: Entry, entry: Entry) -> None:
        """Give the entry what the file has no column for."""
        for name in _FIELDS:
            if name not in self._fields:
                setattr(entry, name, getattr(before, name))
        if self._metadata_keys and isinstance(before.metadata, dict):
            given = entry.metadata or {}
            kept = {key: one for key, one in before.metadata.items() if key in given or key not in self._metadata_keys}
            entry.metadata = kept | given or None

    def _missing(self) -> Iterator[Entry]:
        query = "SELECT entry FROM free_items JOIN stored USING (id) WHERE NOT is_archived ORDER BY id"
        return (_decode(entry) for (entry,) in self._scratch.execute(query))


def _encode(entry: Entry) -> bytes:
    return msgspec.json.encode(_values(entry))


def _decode(content: bytes) -> Entry:
    return Entry(*msgspec.json.decode(content))


def _digests(item: Entry) -> list[bytes]:
    """One for each field, and one for the input without what saving a file may change in it."""
    digests = [b"" if value is None else _digest(value) for value in _compared(item)]
    if isinstance(item.input, dict | list):
        text = sorted_json(item.input).decode().replace("\\r\\n", "\\n")
    else:
        text = (as_text(item.input) or "").replace("\r\n", "\n").replace("\r", "\n").strip()
    text = unicodedata.normalize("NFC", text)
    return [*digests, digests[0] if text == item.input else _digest(text)]


def _digest(value: Any) -> bytes:
    """Short values stand for themselves."""
    text = sorted_json(value)
    return text if len(text) < 12 else hashlib.blake2b(text, digest_size=12).digest()


def _loose_key(key: str) -> str | None:
    """An id without spaces around it, and without the ".0" that pandas adds to a whole number."""
    key = key.strip()
    return (_WHOLE_NUMBER.sub(r"\1", key) if key.endswith("0") and "." in key else key) or None
