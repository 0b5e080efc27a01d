"""The database's full-text index of passages: FTS5 on SQLite, and a GIN index of a tsvector on PostgreSQL.

Its words are grams: the three characters from each position on, or two for Chinese, Japanese and Korean. A gram that
would end in a space takes two more, which tells a phrase from its words in another order. Each gram begins with its
project's id, so a search reads nothing of other projects. The grams only narrow a search down, and the passage's text
decides, which is why both databases give the same answers.
"""

import sys
from collections.abc import Collection
from itertools import accumulate, pairwise
from typing import Any

import msgspec
from django.db import connection

_SPACE, _FIRST_WIDE = ord("¶"), 0x2E80
_MOST_GRAMS = 16
# The ids of observations, once for each passage that has the text. PostgreSQL gives only the newest for each.
_HOLDERS = {
    "sqlite": "SELECT json_group_array(observation_id) FROM (SELECT observation_id FROM search_grams "
    "CROSS JOIN search_passage AS passage ON passage.id = search_grams.rowid "
    "CROSS JOIN search_occurrence ON passage_id = passage.id "
    "WHERE search_grams MATCH %(grams)s AND instr(text, %(needle)s) LIMIT %(in_all)s)",
    # Each passage counts towards the limit, even one that no observation has.
    "postgresql": "SELECT array_to_json(ARRAY(SELECT coalesce(observation_id, 0) "
    "FROM search_passages(%(grams)s::tsquery, %(needle)s, %(in_all)s) AS found LEFT JOIN LATERAL "
    "(SELECT observation_id FROM search_occurrence WHERE passage_id = found "
    "ORDER BY observation_id DESC LIMIT %(newest)s) AS holders ON true LIMIT %(in_all)s))::text",
}


def of_passages(project_id: int, texts: Collection[str]) -> list[str]:
    """On PostgreSQL, the function `search_grams` does this."""
    return _written(project_id, [_marked(f"{text}\n") for text in texts])


def _written(project_id: int, texts: list[str]) -> list[str]:
    """The grams of each text, with spaces between them. The texts are marked, and padded with four characters."""
    import numpy as np

    letters = np.frombuffer(("".join(texts) + "¶" * 4).encode("utf-32-le"), "<u4")
    starts = np.flatnonzero(letters != _SPACE)
    scope = [ord(letter) for letter in f" {project_id}:"]
    grams = np.empty((len(starts), len(scope) + 5), "<u4")
    grams[:, : len(scope)] = scope
    first, second, third, fourth, fifth = (letters[starts + place] for place in range(5))
    is_wide = first >= _FIRST_WIDE
    is_short = is_wide | (third != _SPACE)
    grams[:, -5], grams[:, -4], grams[:, -3] = first, second, np.where(is_wide, ord(" "), third)
    grams[:, -2], grams[:, -1] = np.where(is_short, ord(" "), fourth), np.where(is_short, ord(" "), fifth)
    whole = grams.tobytes().decode("utf-32-le")
    ends = np.searchsorted(starts, list(accumulate(map(len, texts), initial=0))) * grams.shape[1]
    return [whole[start:end] for start, end in pairwise(ends.tolist())]


def _marked(text: str) -> str:
    """A space would end the index's word, so ¶ stands for it. No gram reaches from one line into the next."""
    return text.replace("¶", "§").replace(" ", "¶").replace("\n", "¶¶¶¶")


def define_function(connection: Any, **_: object) -> None:
    """FTS5 keeps no text here, so the trigger that deletes a passage must name its grams again."""
    if connection.vendor == "sqlite":
        connection.connection.create_function(
            "grams_of_passage", 2, lambda project_id, text: of_passages(project_id, [text])[0], deterministic=True
        )


def prepare(project_id: int, texts: Collection[str]) -> dict[str, str]:
    """What `add` needs for each of these passages. It is best worked out before the transaction."""
    if texts and connection.vendor == "sqlite":
        return dict(zip(texts, of_passages(project_id, texts), strict=True))
    return dict.fromkeys(texts, "")


def add(prepared: dict[int, str]) -> None:
    """Index new passages, by their ids. PostgreSQL has done so already."""
    if prepared and connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute(
                "INSERT INTO search_grams (rowid, grams) SELECT CAST(key AS integer), value FROM json_each(%s)",
                [msgspec.json.encode(prepared).decode()],
            )


def holders(project_id: int, needle: str, newest: int) -> list[int]:
    """The ids of so many of the newest observations that have the folded text in an indexed passage, newest first."""
    return sorted(set(_read_holders(project_id, needle, newest, sys.maxsize)), reverse=True)[:newest]


def few_holders(project_id: int, needle: str, few: int) -> list[int] | None:
    """All such ids, or None if there may be more than a few. The start of a gram takes too long to try."""
    if not _whole_grams(project_id, needle):
        return None
    return ids if len(ids := _read_holders(project_id, needle, few + 1, few + 1)) <= few else None


def _read_holders(project_id: int, needle: str, newest: int, in_all: int) -> list[int]:
    query = _query(project_id, needle)
    with connection.cursor() as cursor:
        cursor.execute(
            _HOLDERS[connection.vendor], {"grams": query, "needle": needle, "newest": newest, "in_all": in_all}
        )
        return msgspec.json.decode(cursor.fetchone()[0], type=list[int])


def _whole_grams(project_id: int, needle: str) -> list[str]:
    (written,) = _written(project_id, [_marked(needle) + "\0" * 4])
    return [gram for gram in dict.fromkeys(written.split()) if "\0" not in gram]


def _query(project_id: int, needle: str) -> str:
    """Some grams from all along the needle, each in quotes. A needle that is shorter than a gram is a gram's start."""
    grams = _whole_grams(project_id, needle)
    words = grams[:: len(grams) // _MOST_GRAMS + 1] or [f"{project_id}:{_marked(needle)}"]
    if connection.vendor == "sqlite":
        quoted = ['"' + word.replace('"', '""') + '"' for word in words]
        return " AND ".join(quoted) + ("" if grams else "*")
    quoted = ["'" + word.replace("\\", "\\\\").replace("'", "''") + "'" for word in words]
    return " & ".join(quoted) + ("" if grams else ":*")
