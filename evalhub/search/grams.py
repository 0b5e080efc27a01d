"""The database's full-text index of passages: FTS5 on SQLite, and a GIN index of a tsvector on PostgreSQL.

Its words are grams: the three characters from each position on, or two for Chinese, Japanese and Korean. Each begins
with its project's id, so a search reads nothing of other projects. The grams only narrow a search down, and the
passage's text decides, which is why both databases give the same answers.
"""

import re
from typing import Any

from django.db import connection

from evalhub.lib.text import dump_json

_GRAM = re.compile("(?=([\u2e80-\U0010ffff].|...))")
_SPACE = "¶"
_MOST_GRAMS = 16
_HOLDERS = {
    "sqlite": "SELECT json_group_array(DISTINCT observation_id) FROM search_grams "
    "CROSS JOIN search_passage AS passage ON passage.id = search_grams.rowid "
    "CROSS JOIN search_occurrence ON passage_id = passage.id WHERE search_grams MATCH %s AND instr(text, %s)",
    # OFFSET holds the planner to a look-up for each passage.
    "postgresql": "SELECT coalesce(json_agg(DISTINCT observation_id), '[]')::text "
    "FROM search_passages(%s::tsquery, %s) AS found, "
    "LATERAL (SELECT observation_id FROM search_occurrence WHERE passage_id = found OFFSET 0) AS holders",
}


def of_passage(project_id: int, text: str) -> str:
    """On PostgreSQL, the function `search_grams` does this. Thanks to the padding, a gram begins at every character."""
    return f"{project_id}:" + f" {project_id}:".join(set(_grams(f"{text}  ")))


def _grams(text: str) -> list[str]:
    return _GRAM.findall(text.replace(" ", _SPACE).replace("\n", _SPACE))


def define_function(connection: Any, **_: object) -> None:
    """FTS5 keeps no text here, so the trigger that deletes a passage must name its grams again."""
    if connection.vendor == "sqlite":
        connection.connection.create_function("grams_of_passage", 2, of_passage, deterministic=True)


def prepare(project_id: int, text: str) -> str:
    """What `add` needs for a passage. It is worked out before the transaction."""
    return of_passage(project_id, text) if connection.vendor == "sqlite" else ""


def add(prepared: dict[int, str]) -> None:
    """Index new passages, by their ids. PostgreSQL has done so already."""
    if prepared and connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO search_grams (rowid, grams) SELECT CAST(key AS integer), value FROM json_each(%s)",
                [dump_json(prepared)],
            )


def holders(project_id: int, needle: str) -> set[int]:
    """The ids of the observations that have the folded text in an indexed passage."""
    with connection.cursor() as cursor:
        cursor.execute(_HOLDERS[connection.vendor], [_query(project_id, needle), needle])
        return set(map(int, filter(None, cursor.fetchone()[0][1:-1].split(","))))


def _query(project_id: int, needle: str) -> str:
    """Some grams from all along the needle, each in quotes. A needle that is shorter than a gram is a gram's start."""
    grams = list(dict.fromkeys(_grams(needle)))
    words = [f"{project_id}:{gram}" for gram in grams[:: len(grams) // _MOST_GRAMS + 1] or [needle]]
    if connection.vendor == "sqlite":
        quoted = ['"' + word.replace('"', '""') + '"' for word in words]
        return " AND ".join(quoted) + ("" if grams else "*")
    quoted = ["'" + word.replace("\\", "\\\\").replace("'", "''") + "'" for word in words]
    return " & ".join(quoted) + ("" if grams else ":*")
