"""Searches of the list of observations, and of LangSmith's API."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from tests.support.api import Api
from tests.support.spans import where

from ..agents import DAYS, PLANTED, Texts
from ..cases import Case, get

_LIST = "traces/observation/"


def cases(api: Api) -> Iterator[Case]:
    texts, long_ago = Texts(), (datetime.now(UTC) - timedelta(days=DAYS - 3)).isoformat()
    latin, chinese, russian, arabic, thai = texts.vocabularies
    [old] = api.call("GET", "/api/public/v2/observations", limit=1, toStartTime=long_ago)["data"]
    common, middling, prompt = latin[3], "warranty", texts.prompts[0][:80]
    searches = {f"“{word}”, in {share:.2%} of the chats": word for word, share in PLANTED.items()} | {
        "one letter": "e",
        "a rare letter": "z",
        "two letters": "ck",
        "a common word": common,
        **{f"the word of rank {rank:,}": latin[rank] for rank in (300, 1000, 3000, 10_000, 40_000)},
        "one common Chinese character": chinese[1][0],
        "one rare Chinese character": chinese[30_000][0],
        "a Chinese word": chinese[300],
        "a Russian word": russian[300],
        "an Arabic word": arabic[300],
        "a common Thai word": thai[2],
        "a Thai phrase": thai[5] + thai[40],
        "two common words": f"{latin[0]} {latin[1]}",
        "three common words": " ".join(latin[:3]),
        "common words that never stand together": " ".join(latin[:8]),
        "a system prompt's sentence": prompt,
        "a shared document's sentence": texts.documents[7][:80],
        "a whole answer": texts.text(0, 45),
        "a model's name": "gpt-4o-mini",
        "a trace's id": old["traceId"],
        "a span's id": old["id"],
        "a session's id": old["sessionId"],
        **{f"{length} characters of an id": old["traceId"][8 : 8 + length] for length in (2, 3, 4, 8)},
        "a busy user's id": "user-1",
        "a rare user's id": "user-19876",
        "a text that is nowhere": "sorentamiker",
    }
    for name, text in searches.items():
        yield get(f"Search for {name}", _LIST, q=text)
    narrowings: dict[str, dict[str, object]] = {
        "in the last day": {"period": "24h"},
        "long ago": {"filter": [where("startTime", "<", long_ago, type="datetime")]},
        "among the roots": {"roots": "on"},
        "among errors": {"filter": [where("level", "any of", ["ERROR"])]},
        "in a rare environment": {"filter": [where("environment", "any of", ["canary"])]},
        "among tool calls, which never have it": {"filter": [where("type", "any of", ["TOOL"])]},
        "on page 20": {"p": 20},
        "slowest first": {"o": "-5"},
    }
    kinds = {"a common word": common, "a middling word": middling, "a system prompt's sentence": prompt}
    for kind, text in kinds.items():
        for name, query in narrowings.items():
            yield get(f"Search for {kind} {name}", _LIST, q=text, **query)
    for kind, text in (kinds | {"a rare word": "chargeback"}).items():
        yield Case(f"LangSmith's search() for {kind}", "/api/langsmith/runs/query", {"filter": f'search("{text}")'})
