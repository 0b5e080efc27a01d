"""The one filter language of lists, previews, rules, batches and the API: Langfuse's, with more columns."""

from .columns import COLUMNS, Column, Columns
from .grammar import Condition, Entry, Filter, between, entry, read_entries

__all__ = [
    "COLUMNS",
    "Column",
    "Columns",
    "Condition",
    "Entry",
    "Filter",
    "between",
    "entry",
    "read_entries",
]
