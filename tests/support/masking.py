"""Switches masking on, and looks for a text wherever it could be kept."""

from pathlib import Path

from django.db import connection

from evalhub.masking.models import Kind
from evalhub.masking.services import masking_of, save_masking

SETTINGS, ERASE = "masking/masking/", "masking/erasure/"
EVERY_KIND = {"kinds": Kind.values, "phone_regions": "US, GB", "covers_datasets": "on"}


def set_masking(project, kinds=Kind.values, **fields):
    masking = masking_of(project)
    vars(masking).update(kinds=kinds, **fields)
    save_masking(masking)


def tables_with(text):
    found = []
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            found += [table] * (text in str(cursor.fetchall()))
    return found


def files_with(text, folder):
    """A file may go while the server runs."""
    found = []
    for path in Path(folder).rglob("*"):
        try:
            found += [path.name] * (path.is_file() and text.encode() in path.read_bytes())
        except FileNotFoundError:
            continue
    return found
