"""The release check, `evalhub gate`: the server's verdict on a run as an exit code, and a table for a pull request."""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from scoring.experiments.limits import Kind, Limit

if TYPE_CHECKING:
    from .client import Client

_EXIT_CODES = {"passed": 0, "failed": 1, "cannot tell": 2}
_POLL_SECONDS = 0.5
_LEFT_OUT = {
    "edited": "edited in between",
    "onlyInBaseline": "only in the baseline",
    "onlyInCandidate": "only in the run",
}

Answer = dict[str, Any]
Command = TypeVar("Command", bound=Callable[..., None])


def _limit_option(name: str, kind: Kind, help: str, metavar: str = "SCORE=VALUE") -> Callable[[Command], Command]:
    def read(context: click.Context, option: click.Parameter, texts: list[str]) -> list[str]:
        try:
            return [Limit.parse(kind, text).text for text in texts]
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(name, kind.value, multiple=True, metavar=metavar, callback=read, help=help)


@click.command()
@click.option("--dataset", metavar="NAME", help="Left out for runs on local data.")
@click.option("--run", required=True, metavar="NAME")
@click.option("--baseline", metavar="NAME", help="Fail if a score is significantly worse than in this run.")
@_limit_option("--min", Kind.MIN, "Fail below this mean.")
@_limit_option("--max", Kind.MAX, "Fail above this mean.")
@_limit_option("--max-drop", Kind.MAX_DROP, "Fail if it is worse than in the baseline by more, significantly or not.")
@_limit_option(
    "--max-regressions", Kind.MAX_REGRESSIONS, "Fail if more items are worse than in the baseline.", "SCORE=N"
)
@click.option("--pairwise", metavar="QUESTION", help="Have a model judge the two runs' replies by this question.")
@click.option("--pairwise-model", metavar="CONNECTION/MODEL", default="", help="The project's default if left out.")
@click.option("--timeout", default=600.0, show_default=True, help="Seconds to wait for pending evaluations.")
def gate(
    dataset: str | None,
    run: str,
    baseline: str | None,
    pairwise: str | None,
    pairwise_model: str,
    timeout: float,
    **limits: list[str],
) -> None:
    """Judge an experiment: exit 0 on a pass, 1 on a failure, and 2 if that cannot be told.

    SCORE is a score, a run-level score, "latency" in milliseconds an item, or "cost" in US dollars an item.
    """
    from .client import Client

    if (pairwise is not None and baseline is None) or (pairwise_model and pairwise is None):
        raise click.UsageError("--pairwise needs --baseline, and --pairwise-model needs --pairwise.")
    names, deadline = [run] if baseline is None else [run, baseline], time.monotonic() + timeout
    try:
        client = Client()
        runs = _awaited_runs(client, dataset, names, deadline)
        ids = dict(zip(("candidate", "baseline"), (one["id"] for one in runs), strict=False))
        if pairwise is not None:
            provider, _, model = pairwise_model.partition("/")
            _judge_pairs(client, ids | {"criteria": pairwise, "provider": provider, "model": model})
        answer = _awaited_verdict(client, ids | limits, deadline)
    except click.ClickException as error:
        answer = {"verdict": "cannot tell", "failures": [], "doubts": [error.message], "notes": []}
    click.echo(_report(answer, names))
    raise SystemExit(_EXIT_CODES[answer["verdict"]])


def _awaited_runs(client: "Client", dataset: str | None, names: list[str], deadline: float) -> list[Answer]:
    """The runs, once they have finished or the time is up."""
    query = {"limit": 1} | ({"datasetName": dataset} if dataset else {})
    while True:
        pages = [client.call("GET", "/api/v1/experiments", params=query | {"name": name}) for name in names]
        is_late = time.monotonic() > deadline
        if not any(page["meta"]["itemsArriving"] for page in pages):
            if unknown := [name for name, page in zip(names, pages, strict=True) if not page["data"]]:
                raise click.ClickException(f"There is no run “{unknown[0]}”{f' of “{dataset}”' if dataset else ''}.")
            if is_late or not any(page["data"][0]["isRunning"] for page in pages):
                return [page["data"][0] for page in pages]
        elif is_late:
            raise click.ClickException("The time ran out while items were still waiting for a worker.")
        time.sleep(_POLL_SECONDS)


def _judge_pairs(client: "Client", body: Answer) -> None:
    """The estimate goes to standard error, which keeps it out of the report."""
    plan = client.call("POST", "/api/v1/pairwise-judgings/estimate", json=body)
    cost = "at an unknown cost" if plan["cost"] is None else f"for about ${plan['cost']:.4f}"
    click.echo(f"Judging {plan['pairs']} pairs takes {plan['calls']} calls to {plan['model']}, {cost}.", err=True)
    client.call("POST", "/api/v1/pairwise-judgings", json=body)


def _awaited_verdict(client: "Client", query: Answer, deadline: float) -> Answer:
    path = "/api/v1/experiments/compare" if "baseline" in query else "/api/v1/experiments/verdict"
    while not (answer := client.call("GET", path, params=query))["isFinal"]:
        if time.monotonic() > deadline:
            return answer | {"doubts": ["The time ran out.", *answer["doubts"]]}
        time.sleep(_POLL_SECONDS)
    return answer


def _report(answer: Answer, names: list[str]) -> str:
    parts = [
        [f"### {answer['verdict'].capitalize()}: {' against '.join(map(_escaped, names))}"],
        [f"- {_escaped(reason)}" for reason in answer["failures"] + answer["doubts"]],
        *(_comparison_tables(answer) if "baseline" in answer else []),
        _run_table(answer["candidate"], is_alone="baseline" not in answer) if "candidate" in answer else [],
        [f"- {_escaped(note)}" for note in answer["notes"]],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _run_table(run: Answer, *, is_alone: bool) -> list[str]:
    """Beside a comparison, it only adds what repetitions show."""
    header = ["Score", "Mean", "n"]
    scores = [one for one in run["scores"] if one["mean"] is not None and (is_alone or one["k"])]
    rows = [[one["name"], _number(one["mean"]), one["n"]] for one in scores]
    if any(one["k"] for one in scores):
        header += ["Items", "k", "pass@k", "pass^k", "Flaky"]
        for row, one in zip(rows, scores, strict=True):
            row += [one["items"], *(_number(one[key]) for key in ("k", "passAtK", "passAllK")), one["flaky"]]
    return _table(header, rows)


def _comparison_tables(answer: Answer) -> list[list[str]]:
    scores = [
        [
            one["name"],
            *(_number(one[key]) for key in ("baselineMean", "candidateMean")),
            _difference(one),
            *(one[key] for key in ("paired", "improved", "regressed")),
            _number(one["adjustedPValue"], 5),
            one["verdict"],
        ]
        for one in answer["scores"]
        if one["paired"]
    ]
    judged = [
        [
            f"{one['name']}: {one['criteria'][:80]}",
            *(one[key] for key in ("wins", "losses", "ties")),
            _difference(one),
            _number(one["adjustedPValue"], 5),
            one["verdict"],
        ]
        for one in answer["pairwise"]
    ]
    left_out = [f"{answer[key]} {words}" for key, words in _LEFT_OUT.items() if answer[key]]
    end = ["p (Holm)", "Verdict"]
    return [
        _table(["Score", "Baseline", "Run", "Difference (interval)", "Pairs", "Improved", "Regressed", *end], scores),
        _table(["Judging", "Wins", "Losses", "Ties", "Wins less losses (interval)", *end], judged),
        [f"Items left out: {', '.join(left_out)}."] if left_out else [],
    ]


def _number(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value:.{digits}g}"


def _difference(tested: Answer) -> str:
    change = "" if tested["difference"] is None else f"{tested['difference']:+.3g}"
    return change + (" ({:+.3g} to {:+.3g})".format(*tested["interval"]) if tested["interval"] else "")


def _table(header: list[str], rows: list[list[object]]) -> list[str]:
    lines = [header, ["---"] * len(header), *([_escaped(str(row[0])), *map(str, row[1:])] for row in rows)]
    return [f"| {' | '.join(cells)} |" for cells in lines] if rows else []


def _escaped(text: str) -> str:
    """Names stay text in Markdown. An underscore within a word is text already."""
    return re.sub(r"[\\`*\[\]<>|~&#!@$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
