"""What each column of a file is for, and the items that follow from that."""

from collections.abc import Iterator
from typing import Any

from evalhub.lib.text import as_text, decode, parse_json

from ..models import CONTENT
from ..values import cell_value
from ..writing import Entry
from .limits import MAX_ROWS, TOO_MANY_ROWS, FileError, check_row_values
from .names import NAMES, UNCALCULATED, plain_name
from .tables import Table, quoted

ROLES = {
    "input": "Input",
    "expected_output": "Expected output",
    "metadata": "Metadata",
    "key": "Id",
    "status": "Status",
    "source_trace_id": "Source trace",
    "source_span_id": "Source observation",
    "as_json": "JSON cells",
    "": "Leave out",
}
_TEXTS = ("key", "status", "source_trace_id", "source_span_id")

# Column → role.
Roles = dict[str, str]


def column_named(table: Table, name: str) -> str:
    """The column of this name, or the only one that has it in another case or spacing. Raises FileError."""
    if name in table.columns:
        return name
    if len(alike := [column for column in table.columns if plain_name(column) == plain_name(name)]) != 1:
        raise FileError(f"The file has no column “{name}”. It has {quoted(table.columns)}.")
    return alike[0]


def guess_roles(table: Table) -> Roles:
    """Other columns become metadata, unless those for it are named. What is left in doubt is added to the table."""
    roles, named = {}, table.named
    plain = {column: plain_name(column) for column in table.columns}
    for role, texts in named.items():
        # A comma separates names, unless the whole text is a column's name.
        for name in (name.strip() for text in texts for name in ([text] if text in plain else text.split(",")) if name):
            roles[column_named(table, name)] = role
    for role, tiers in NAMES.items():
        for tier in [] if role in roles.values() else tiers:
            found = [column for column in plain if column not in roles and plain[column] in tier.split()]
            if len({plain[column] for column in found}) > 1 or (len(found) > 1 and table.is_text):
                table.doubts.append(
                    f"Both “{found[0]}” and “{found[1]}” could be the {ROLES[role].lower()}. Say which is."
                )
            if found:
                roles |= dict.fromkeys(found, role)
                break
    if "input" not in roles.values():
        table.doubts.append(f"No column is named like an input. Say which of these it is: {quoted(plain)}.")
    other = "" if "metadata" in roles.values() else "metadata"
    return {column: roles.get(column, other) for column in table.columns}


def entries_of(table: Table, roles: Roles) -> Iterator[tuple[int, Entry]]:
    """Each with the number of its row. The key of a row without an id is empty."""
    columns = {role: [column for column in table.columns if roles.get(column) == role] for role in ROLES}
    if not columns["input"]:
        raise FileError("Choose at least one column as the input.")
    plain = {column: plain_name(column) for column in table.columns}
    for count, (number, record) in enumerate(table.records()):
        if count >= MAX_ROWS:
            raise FileError(TOO_MANY_ROWS)
        if table.is_text:
            record = _with_values(table, number, record, roles, _text(columns["as_json"], record).split())
        key, status, trace_id, span_id = [_text(columns[role], record) for role in _TEXTS]
        if not any(column in record for column in columns["input"]):
            raise FileError(f"Row {number}, column “{columns['input'][0]}”: the input is empty.")
        if (status := status.strip().upper()) not in ("", "ACTIVE", "ARCHIVED"):
            raise FileError(f"Row {number}, column “{columns['status'][0]}”: the status must be ACTIVE or ARCHIVED.")
        input, expected, metadata = [_content(role, columns[role], record, plain) for role in CONTENT]
        is_archived = status == "ARCHIVED"
        yield number, Entry(key if key.strip() else "", input, expected, metadata, is_archived, trace_id, span_id)


def _text(columns: list[str], record: dict[str, Any]) -> str:
    for column in columns:
        if column in record:
            return as_text(record[column]) or ""
    return ""


def _with_values(table: Table, number: int, cells: dict[str, str], roles: Roles, listed: list[str]) -> dict[str, Any]:
    """A cell stays text unless it holds a JSON object or array, or an export has listed it as JSON."""
    values: dict[str, Any] = dict(cells)
    structures = {column: cell for column, cell in cells.items() if cell.lstrip().startswith(("{", "["))}
    if structures:
        check_row_values(number, *structures.values())
    for column, cell in cells.items():
        if cell == UNCALCULATED and roles.get(column):
            raise FileError(
                f"Row {number}, column “{column}”: the workbook holds no result for this formula. "
                "Open it in a spreadsheet program and save it."
            )
        if column in listed:
            try:
                values[column] = parse_json(cell)
            except ValueError:
                raise FileError(f"Row {number}, column “{column}”: json_cells lists it, but it is not JSON.") from None
        elif column in structures and roles.get(column) in CONTENT:
            # Metadata is used by its keys, so an object is worth more there than the spelling of its numbers.
            values[column] = cell_value(cell, keeps_digits=plain_name(column) != "metadata")
            if values[column] is cell and decode(cell) is not cell:
                table.note(
                    f"In the column “{column}”, JSON with numbers such as 1.10, or with a key twice, stays text, "
                    "so that nothing of it is lost."
                )
    return values


def _content(role: str, columns: list[str], record: dict[str, Any], plain: dict[str, str]) -> Any:
    """One column gives its value, and several an object. Metadata is named after its column unless that is so named."""
    if not (values := {column: record[column] for column in columns if column in record}):
        return None
    if role != "metadata":
        is_one = len(values) == 1 and (len(columns) == 1 or len({plain[column] for column in columns}) == 1)
        return next(iter(values.values())) if is_one else values
    whole = next((column for column in values if plain[column] == "metadata"), None)
    if whole is None:
        return values
    own, others = values[whole], {column: value for column, value in values.items() if column != whole}
    if not others:
        return own
    return own | others if isinstance(own, dict) and not own.keys() & others else others if own is None else values
