"""How much a file may hold. Each limit is checked while the file is read."""

from evalhub.lib.limits import values_in

MAX_ITEM_SIZE = 4 * 2**20
MAX_FILES_PER_ITEM = 1000
MAX_FILE_BYTES = 200 * 2**20
MAX_UNPACKED_BYTES = 2**30
MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
MAX_VALUES_IN_ROW = 200_000
# In a file, quoting can double the length of an item.
MAX_ROW_LENGTH = 2 * MAX_ITEM_SIZE + 2**16

TOO_LARGE = f"The file is larger than {MAX_FILE_BYTES >> 20} MB. Split it, and import the parts one after the other."
TOO_LARGE_UNPACKED = f"The file unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Split it."
TOO_MANY_ROWS = f"The file has more than {MAX_ROWS:,} rows. Split it."
TOO_MANY_COLUMNS = f"The file has more than {MAX_COLUMNS:,} columns."


class FileError(Exception):
    """The message names the cause, and where it can the row and the column."""


def too_long(number: int) -> FileError:
    return FileError(f"Row {number} is larger than an item may be, which is {MAX_ITEM_SIZE >> 20} MiB.")


def check_row_values(number: int, *texts: str) -> None:
    """Call this before decoding a row's JSON. A value of two characters takes a hundred bytes in memory."""
    if sum(map(len, texts)) > MAX_VALUES_IN_ROW and sum(sum(values_in(text)) for text in texts) > MAX_VALUES_IN_ROW:
        raise FileError(f"Row {number} holds more than {MAX_VALUES_IN_ROW:,} JSON values.")
