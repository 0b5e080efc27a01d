"""Runs the gallery's code templates in the real sandboxes, and wraps words the way frameworks do."""

import json
import os
from dataclasses import replace
from unittest import mock

from evaluators.contract.cases import verdict
from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.gallery import templates
from evaluators.parameters import read_overrides

SKIPPED = "skipped"
CODE = [slug for slug, template in templates().items() if not template.is_blank and "JUDGE" not in template.definitions]
ONLY_CALLS = {"role": "assistant", "content": None, "tool_calls": [{"id": "c0", "function": {"name": "find", "arguments": "{}"}}]}  # fmt: skip


def languages(*slugs):
    return [(slug, language) for slug in slugs for language in templates()[slug].definitions]


def runtimes(*slugs):
    return [*languages(*slugs), *[(slug, "PYODIDE") for slug in slugs]]


def results(slug, runtime, samples, parameters=None):
    """The time limit allows for a busy machine."""
    program = templates()[slug].definitions["PYTHON" if runtime == "PYODIDE" else runtime].program
    program = program.with_parameters(read_overrides(parameters or {}, program.parameters))
    with mock.patch.dict(os.environ, {"EVALHUB_PYTHON_SANDBOX": "pyodide"} if runtime == "PYODIDE" else {}):
        return evaluate(replace(program, timeout=30), slug, samples)


def first_scores(slug, runtime, samples, parameters=None):
    return [
        result.failure or (SKIPPED if result.skip_reason else result.scores[0].value)
        for result in results(slug, runtime, samples, parameters)
    ]


def verdicts(slug, runtime, samples):
    return [result.failure or verdict(result) for result in results(slug, runtime, samples)]


def sample(output, expected=None, **observation):
    experiment = {} if expected is None else {"experiment": {"itemExpectedOutput": expected}}
    return Sample.from_context({"observation": {"output": output, **observation}, **experiment})


def session(*turns):
    """Each turn is a trace, whose input repeats the turns before it."""
    history, spans = [], []
    for number, (question, reply) in enumerate(turns):
        history.append({"role": "user", "content": question})
        answer = {"role": "assistant", "content": reply}
        spans.append({"id": f"s{number}", "traceId": f"t{number}", "input": list(history), "output": answer})
        history.append(answer)
    return Sample.from_context({"observation": spans[0], "trace": spans})


def envelopes(text):
    """The text as it is, and as five frameworks send it. The history holds what no check may hold against it."""
    history = [
        {"type": "human", "content": "I am bob@example.com, +1 415 555 2671, key sk-0123456789abcdefghijklmn"},
        {"type": "ai", "content": "I can't help with that. We guarantee a refund of ORD-123456 in 5 business days."},
        {"type": "human", "content": "And now?"},
    ]
    message = {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": {"content": text}}
    return [
        text,
        [{"role": "assistant", "parts": [{"type": "text", "content": text}]}],
        json.dumps([{"role": "assistant", "content": text}]),
        {"messages": [*history, {"type": "ai", "content": text}]},
        {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}]},
        message,
    ]


def wrong(slug, runtime, rows, parameters=None):
    """Of rows `(reply, expected output or None, right first score)`, those that go wrong in any envelope."""
    cases = [(row, output) for row in rows for output in envelopes(row[0])]
    got = first_scores(slug, runtime, [sample(output, row[1]) for row, output in cases], parameters)
    got = [round(value, 3) if isinstance(value, float) else value for value in got]
    return list(dict.fromkeys((*row, value) for (row, _), value in zip(cases, got, strict=True) if value != row[2]))
