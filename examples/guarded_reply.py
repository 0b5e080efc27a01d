"""A small support bot that withholds a reply unless it passes a check. docs/checks.md explains checks.

It needs `pip install langfuse httpx`, and LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.

    python guarded_reply.py set-up                         # prints a rule's id; the key's scope must be everything
    python guarded_reply.py RULE_ID "Where is my order?"   # from here on, the scope application is enough
    python guarded_reply.py RULE_ID "Which card did I use?"
"""

import os
import sys

import httpx
from langfuse import Langfuse

WITHHELD = "Sorry, I cannot answer that here. A colleague will write to you."
NO_CARD_NUMBER = r"""import re

def evaluate(ctx):
    found = re.search(r"(\d[ -]?){13,19}", ctx.observation.reply)
    return EvaluationResult(scores=[Score(name="no_card_number", value=not found)])
"""

evalhub = httpx.Client(
    base_url=os.environ["LANGFUSE_BASE_URL"],
    auth=(os.environ["LANGFUSE_PUBLIC_KEY"], os.environ["LANGFUSE_SECRET_KEY"]),
    timeout=10,
)
langfuse = Langfuse(base_url=os.environ["LANGFUSE_BASE_URL"])


def set_up() -> str:
    """Make the evaluator and its rule, as you would on the pages or in Git, and return the rule's id."""
    evaluator = {"type": "code", "name": "No card number", "sourceCodeLanguage": "PYTHON", "sourceCode": NO_CARD_NUMBER}
    made = evalhub.post("/api/public/v2/evaluators", json=evaluator).raise_for_status().json()
    rule = {"name": "Before a reply", "target": "request", "evaluatorAssignments": [{"evaluatorId": made["id"]}]}
    return evalhub.post("/api/public/v2/evaluation-rules", json=rule).raise_for_status().json()["id"]


def draft_reply(question: str) -> str:
    """This stands in for a model, which now and then says too much."""
    return "You paid with 4111 1111 1111 1111." if "card" in question else "Your order arrives on Tuesday."


def answer(rule_id: str, question: str) -> str:
    with langfuse.start_as_current_observation(name="reply", as_type="generation", input=question) as span:
        reply = draft_reply(question)
        span.update(output=reply)
        context = {"observation": {"input": question, "output": reply}}
        body = {"ruleId": rule_id, "context": context, "traceId": span.trace_id, "observationId": span.id}
        try:
            has_passed = evalhub.post("/api/v1/checks", json=body).raise_for_status().json()["passed"]
        except httpx.HTTPError as error:
            # A reply that could not be checked is withheld too.
            print(error, file=sys.stderr)
            has_passed = False
    return reply if has_passed else WITHHELD


if __name__ == "__main__":
    print(set_up() if sys.argv[1:] == ["set-up"] else answer(*sys.argv[1:]))
    langfuse.flush()
