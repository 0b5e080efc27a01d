import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import sandbox
from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.sandbox import Language, Program, runner
from evaluators.sandbox.modules import check_module, imported_modules, missing_module, pin

pytestmark = pytest.mark.without_database

PY, TS = Language.PYTHON, Language.TYPESCRIPT
ITEM = [{"observation": {"input": None, "output": None, "metadata": None, "toolCalls": []}}]


def program(language, source, **modules):
    return Program(language, source, 10, modules=pin(language, source, modules))


def values(program, count=1):
    return [outcome.failure or outcome.value for outcome in sandbox.run(program, [ITEM] * count)]


@pytest.mark.parametrize(
    ("language", "source"),
    [
        (PY, "def evaluate(ctx):\n    ctx.parameters['words'].append(1)\n    return ctx.parameters"),
        (PY, "import os\ndef evaluate(c):\n    os.environ['A'] = ''\n    c.parameters['words'] += [1]\n    return c.parameters"),
        (PY, "def perform_eval(run, parameters):\n    parameters['words'].append(1)\n    return parameters"),
        (TS, "function evaluate(ctx) { ctx.parameters.words.push(1); return ctx.parameters }"),
        (TS, "function perform_eval(run, example, parameters) { parameters.words.push(1); return parameters }"),
    ],
)  # fmt: skip
def test_each_item_gets_its_own_copy_of_the_parameters_that_it_was_sent_with(language, source):
    for word in ["日本語 😀\u2028", "مرحبا\n", "日本語 😀\u2028"]:
        sent = {"words": [word], "größe": 2**70 + 1}
        tuned = Program(language, source, parameters_json=json.dumps(sent, ensure_ascii=False, indent=1))

        assert values(tuned, 4) == [sent | {"words": [word, 1]}] * 4


def test_sets_of_parameters_share_a_process_and_none_is_left_over():
    plain = Program(TS, "const evaluate = (ctx) => ctx.parameters // shared")

    assert values(replace(plain, parameters_json='{"a": 1}')) + values(plain) == [{"a": 1}, {}]
    assert sum(getattr(idle.use, "source", "") == plain.source for idle in runner._pool._idle) == 1


@pytest.mark.parametrize(
    ("language", "source", "names"),
    [
        (PY, "import re, lib.a as x, lib.b\nfrom lib.c import d\nfrom lib import (e, # f\n g as h)", "abceg"),
        (PY, "# import lib.a\n'''\nimport lib.b\n'''\nx = 'import lib.c'; import \\\n lib.d\ndef (", "d"),
        (PY, "from . import a\nfrom .b import x\nimport library.c\nfrom os import lib\nif x: import lib.d", "abd"),
        (TS, 'import type {A} from "./a.ts"\nimport "./lib/b.ts"; export * from \'../lib/c.ts\'; function (', "abc"),
        (TS, '// import "./a.ts"\n/* import "./b.ts" */ `${`import "./c.ts"`} import "./d.ts"`; import e from "./e"', "e"),
        (TS, 'const x = /[/`"]/, y = a! / 2; if (x) /`/.test(y); import { /* " */ a } from "./a.ts"; "\\" from \'./b\'"', "a"),
    ],
)  # fmt: skip
def test_imports_are_found_in_code_alone(language, source, names):
    assert imported_modules(language, source, is_module=True) == set(names)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["import lib.x", ' from "./lib/x.ts"', *"\"'`\\/*#{}$()\n é"])).map("".join))
def test_no_text_in_a_string_is_an_import_and_no_text_at_all_is_an_error(text):
    for language, line in {PY: "import lib.a", TS: 'import "./lib/a.ts"'}.items():
        assert imported_modules(language, f"x = {json.dumps(text)}\n{line}") == {"a"}
        assert "a" in imported_modules(language, f"{line}\n{text}".replace("\n", ";\n", 1))


def test_pinning_takes_what_is_needed_and_a_missing_module_is_named_with_the_others():
    available = {"b": "import lib.a", "a": "from . import b\nimport lib.gone", "unused": ""}

    assert [name for name, _ in pin(PY, "import lib.b", available)] == ["a", "b"]
    assert missing_module(PY, "\n\nimport lib.b", available) == sandbox.Failure(
        "INVALID_SOURCE", "There is no shared Python module “gone” (in lib/a.py, line 2). Available: a, b, unused.", 3
    )
    assert sandbox.check(Program(TS, '\nimport "./lib/x.ts"', modules=(("y", ""),))) == sandbox.Failure(
        "INVALID_SOURCE", "There is no shared TypeScript module “x”. Available: y.", 2
    )


def test_python_modules_are_imported_in_every_form_and_in_a_circle(kernel):
    source = "import lib.a\nfrom lib import b\nfrom lib.a import *\ndef evaluate(ctx):\n    from lib.c import Point\n"
    source += "    return [lib.a.one(), b.two(), one(), Point(3), b.score()]"
    modules = {
        "a": "from . import b\ndef one(): return b.two() - 1",
        "b": "import lib.a\ndef two(): return 2\ndef score(): return Score(name='é', value=1).name",
        "c": "from __future__ import annotations\n@dataclass\nclass Point:\n    x: int",
    }

    assert kernel(values, program(PY, source, **modules), 2) == [[1, 2, 1, {"x": 3}, "é"]] * 2


def test_typescript_modules_are_imported_in_every_form():
    source = """// import the helpers
        import first, { one as uno, type Kind, Shape, /* } */ three, four } from "./lib/a.ts"
        import * as b from './lib/b.ts';
        import type { Other } from "./lib/types.ts";
        import {count, bump} from "./lib/live.ts"
        const text = `import x from "./lib/none.ts"; export const y`;
        export function evaluate(ctx) {
          bump();
          return [first(), uno, three, four, b.default, b.two, b.one, b.all.one, new b.Box().size, count, text.length];
        }"""
    modules = {
        "a": "import type {T} from './b.ts'\nexport type Kind = 1; export interface Shape {}\n"
        "export const one = await 1, { three, x: [four] } = { three: 3, x: [4] }\nexport default function () { return 0 }",
        "b": 'import { one } from "./a.ts"; export * from "./lib/a.ts"; export * as all from "./a.ts"\n'
        'const zwei = one + 1; export { zwei as two }; export default "é"; export class Box { size = 5 }',
        "types": "export type Other = Score",
        "live": " let count = 0; export { count }; export function bump() { count++ }",
    }

    assert values(program(TS, source, **modules), 5) == [[0, 1, 3, 4, "é", 2, 1, 1, 5, 1, 45]] * 5


@pytest.mark.parametrize(
    ("language", "inner", "code", "words", "line", "outer_line"),
    [
        (PY, "def f():\n\n\n    1 / 0", "USER_CODE_ERROR", "by zero (in lib/b.py, line 4)", 4, None),
        (PY, "\n\n\n1 / 0", "INVALID_SOURCE", "by zero (in lib/b.py, line 4)", 2, 3),
        (PY, "\n\n\nreturn", "INVALID_SOURCE", "outside function (in lib/b.py, line 4)", 2, 3),
        (PY, "\n\n\ndef (", "INVALID_SOURCE", "syntax (in lib/b.py, line 4)", 2, 3),
        (TS, "export function f() {\n\n\n throw Error('x') }", "USER_CODE_ERROR", "x (in lib/b.ts, line 4)", 4, None),
        (TS, "export const f = 1\n\n\nnull.x", "INVALID_SOURCE", "(in lib/b.ts, line 4)", 2, 3),
        (TS, "export const f = 1\n\n\nconst = ;", "INVALID_SOURCE", "(in lib/b.ts, line 4)", 2, 3),
        (TS, "\n\n\nimport 'node:fs'", "INVALID_SOURCE", "timers. (in lib/b.ts, line 4)", 2, 3),
    ],
)
def test_an_error_in_a_module_has_its_line_and_the_evaluators(language, inner, code, words, line, outer_line):
    source, outer = {
        PY: ("\nfrom lib.a import f\ndef evaluate(ctx):\n    return f()", "\n\nfrom .b import f"),
        TS: ("\nimport {f} from './lib/a.ts'\nfunction evaluate() {\n return f() }", "\n\nexport {f} from './b.ts'"),
    }[language]
    [failure] = values(program(language, source, a=outer, b=inner))
    alone = [check_module(language, name, {"a": outer, "b": inner}) for name in "ab"]

    assert (failure.code, failure.line) == (code, line)
    assert failure.message.endswith(words)
    assert [each and each.line for each in alone] == [outer_line, outer_line and 4]


def test_typescript_names_a_circle_and_a_missing_export():
    [circle] = values(program(TS, 'import "./lib/a.ts"', a='import "./b.ts"', b='import "./a.ts"'))
    [absent] = values(program(TS, 'import {y} from "./lib/a.ts"', a="export const x = 1"))

    assert "lib/a.ts → lib/b.ts → lib/a.ts" in circle.message
    assert absent.message == "SyntaxError: lib/a.ts does not export “y”. It exports x."


@pytest.mark.parametrize(
    ("module", "body"),
    [
        ("seen = []\ndef f():\n    seen.append(1)\n    return len(seen)", "return a.f()"),
        ("n = 0\ndef f():\n    global n\n    n += 1\n    return n", "return a.f()"),
        ("n = 0", "a.n += 1; return a.n"),
        ("seen = []", "getattr(a, 'se' + 'en').append(1); return len(getattr(a, 'se' + 'en'))"),
        ("seen = []", "from lib.a import seen as s; s.append(1); return len(s)"),
        ("numbers = iter([1, 2])", "return next(a.numbers)"),
        ("import csv", "return int(a.csv.field_size_limit(5) != 5)"),
        ("from csv import field_size_limit as f", "from lib.a import f; return int(f(5) != 5)"),
        ("class A:\n    n = 0", "a.A.n += 1; return a.A.n"),
    ],
)
def test_a_python_modules_state_does_not_outlive_an_item(module, body):
    assert values(program(PY, f"from lib import a\ndef evaluate(ctx): {body}", a=module), 4) == [1] * 4


@pytest.mark.parametrize(
    "module",
    [
        "const seen = []; export const f = () => seen.push(1)",
        "let n = 0; export function f() { return ++n }",
        "export const f = (() => { let n = 0; return () => ++n })()",
        "export function f() { return globalThis.n = (globalThis.n ?? 0) + 1 }",
        "const p = /a/g; export function f() { p.test('aaa'); return p.lastIndex }",
    ],
)
def test_a_typescript_modules_state_does_not_outlive_an_item(module):
    assert values(program(TS, 'import * as a from "./lib/a.ts"; const evaluate = () => a.f()', a=module), 7) == [1] * 7


def test_modules_count_toward_the_size_of_the_source():
    large = program(PY, "import lib.a, lib.b", a="#" * 140_000, b="#" * 140_000)

    assert sandbox.check(large).code == "SOURCE_TOO_LARGE"


def test_a_field_that_only_a_module_names_is_fed():
    source = "from lib.a import count\ndef perform_eval(run): return {'children': count(run)}"
    sample = Sample.from_context({"observation": {"id": "a"}, "trace": [{"id": "a"}, {"id": "b"}]})
    [result] = evaluate(program(PY, source, a="def count(run): return len(run['child_runs'])"), "n", [sample])

    assert result.scores[0].value == 1
