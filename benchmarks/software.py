"""Times parameters, shared modules and libraries in the sandbox, each beside a trivial evaluator."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from unittest import mock

from evaluators import sandbox
from evaluators.sandbox import Language, Program

from .steps import Figure, seconds

_ITEMS = [sandbox.encode_item([{"observation": {"output": "Your parcel arrives on Monday."}}])] * 200
_ROUNDS = 7


def _python(top: str, value: str, **modules: str) -> Program:
    return Program(Language.PYTHON, f"{top}\ndef evaluate(ctx): return {value}", modules=tuple(modules.items()))


def _typescript(top: str, value: str, **modules: str) -> Program:
    return Program(Language.TYPESCRIPT, f"{top}\nconst evaluate = (ctx) => {value}", modules=tuple(modules.items()))


def _tuned(program: Program, sets: int) -> list[Program]:
    return [replace(program, parameters_json=f'{{"max_words": {number % sets}}}') for number in range(2)]


def _programs() -> dict[str, list[Program]]:
    python, typescript = _python("", "ctx.parameters"), _typescript("", "ctx.parameters")
    python_table = "TABLE = {f'word{n}': n for n in range(10_000)}\ndef rank(word): return TABLE[word]"
    typescript_table = """const TABLE = new Map(Array.from({ length: 10_000 }, (_, n) => [`word${n}`, n]));
export const rank = (word: string) => TABLE.get(word);"""
    model = "import pydantic\nclass Answer(pydantic.BaseModel):\n    text: str"
    return {
        "Python, trivial": [python],
        "Python, one set of parameters": _tuned(python, 1),
        "Python, two sets in turn": _tuned(python, 2),
        "Python, a module with a table": [_python("from lib.words import rank", "rank('word7')", words=python_table)],
        "Python, a pydantic model": [_python(model, "Answer(text=ctx.observation.output).text")],
        "Python, a compiled regex": [_python("import regex\nWORD = regex.compile(r'\\p{L}+')", "WORD.findall('a b')")],
        "Python, rapidfuzz": [_python("from rapidfuzz import fuzz", "fuzz.ratio(ctx.observation.output, 'Monday')")],
        "Python, yaml.safe_load": [_python("import yaml", "yaml.safe_load('a: [1]')")],
        "Python, sqlglot.parse_one": [_python("import sqlglot", "sqlglot.parse_one('select a from b').key")],
        "TypeScript, trivial": [typescript],
        "TypeScript, one set of parameters": _tuned(typescript, 1),
        "TypeScript, two sets in turn": _tuned(typescript, 2),
        "TypeScript, a module with a table": [
            _typescript('import { rank } from "./lib/words.ts";', 'rank("word7")', words=typescript_table)
        ],
    }


def _run(programs: list[Program]) -> None:
    for program in programs:
        for outcome in sandbox.run(program, _ITEMS):
            assert not outcome.failure, outcome.failure


def software() -> Iterator[Figure]:
    with mock.patch.dict(os.environ, {"EVALHUB_SANDBOX_PACKAGES": "sqlglot"}):
        for name, programs in _programs().items():
            _run(programs)
            elapsed = median(seconds(partial(_run, programs)) for _ in range(_ROUNDS))
            yield Figure(f"An item in the sandbox: {name}", elapsed / len(programs) / len(_ITEMS) * 1e6, "µs")
