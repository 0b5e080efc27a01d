"""Fills a server through its API with agents' traffic, and scores it as a team would."""

import random
from collections.abc import Iterable
from datetime import UTC, datetime
from uuid import uuid4

from tests.support.api import Api, eventually
from tests.support.spans import where

from ..steps import send
from .agents import Agents

# The rule runs this on every model call as it arrives. It fails on one in a hundred.
_LIVE = """def evaluate(ctx):
    length = len(ctx.observation.output["content"])
    if length % 100 == 0:
        raise ValueError("The reply could not be read.")
    tone = ["calm", "curt", "warm"][length % 3]
    return EvaluationResult(scores=[Score(name="quality", value=length % 97 / 96), Score(name="tone", value=tone)])
"""
# A batch runs this on every observation.
_EVERYWHERE = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="concise", value=len(str(ctx.observation.output)) % 10 > 0)])
"""
_SPANS_PER_FEEDBACK = 200
_HOUR = 3600


def fill(api: Api, spans: int) -> None:
    add_rule(api)
    send_and_wait(api, Agents(spans).requests())
    score_newest(api, spans)
    send_feedback(api, spans // _SPANS_PER_FEEDBACK)


def add_rule(api: Api) -> None:
    api.rule(api.evaluator(_LIVE, name="quality"), filter=[where("type", "any of", ["GENERATION"])])


def send_and_wait(api: Api, bodies: Iterable[bytes]) -> None:
    send(api, bodies)
    eventually(lambda: not api.call("GET", "/api/public/health")["oldestJobSeconds"], _HOUR)


def score_newest(api: Api, spans: int) -> None:
    assert api.finished(api.batch(api.evaluator(_EVERYWHERE, name="concise"), limit=spans), _HOUR)["completed"] == spans


def send_feedback(api: Api, count: int) -> None:
    """Users' thumbs, on the newest traces."""
    chance, cursor = random.Random(1), ""
    while count > 0 and cursor is not None:
        page = api.call("GET", "/api/public/v2/observations", name="chat", limit=500, cursor=cursor)
        now = datetime.now(UTC).isoformat()
        bodies = [{"traceId": row["traceId"], "name": "thumbs", "value": chance.randrange(2)} for row in page["data"]]
        events = [{"id": uuid4().hex, "type": "score-create", "timestamp": now, "body": body} for body in bodies]
        assert not api.call("POST", "/api/public/ingestion", {"batch": events})["errors"]
        count, cursor = count - len(events), page["meta"].get("cursor")
