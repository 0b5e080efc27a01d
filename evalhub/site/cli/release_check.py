"""The release check, `evalhub gate`: the server's verdict on a run as an exit code, and a table for a pull request."""

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import click

from scoring.experiments.limits import LOWER_IS_BETTER, Kind, Limit

_EXIT_CODES = {"passed": 0, "failed": 1, "cannot tell": 2}
_POLL_SECONDS = 0.5
_BE_EXACT = "Give --dataset, or give each suite a run name of its own."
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


def _filled(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise click.BadParameter("It is empty. Is a variable not set?")
    return text


@click.command()
@click.option("--dataset", metavar="NAME", callback=_filled, help="Left out for runs on local data.")
@click.option("--run", required=True, metavar="NAME", callback=_filled)
@click.option(
    "--baseline", metavar="NAME", callback=_filled, help="Fail if a score is significantly worse than in this run."
)
@_limit_option("--min", Kind.MIN, "Fail below this mean.")
@_limit_option("--max", Kind.MAX, "Fail above this mean. Without --min, it implies --lower-is-better.")
@_limit_option("--max-drop", Kind.MAX_DROP, "Fail if it is worse than in the baseline by more, significantly or not.")
@_limit_option(
    "--max-regressions", Kind.MAX_REGRESSIONS, "Fail if more items are worse than in the baseline.", "SCORE=N"
)
@click.option(
    "--lower-is-better", LOWER_IS_BETTER, multiple=True, metavar="SCORE", help="A rise in it is a regression."
)
@click.option(
    "--pairwise",
    metavar="QUESTION",
    callback=_filled,
    help="Have a model judge the two runs' replies by this question.",
)
@click.option("--pairwise-model", metavar="CONNECTION/MODEL", default="", help="The project's default if left out.")
@click.option("--timeout", default=600.0, show_default=True, help="Seconds to wait for pending evaluations.")
@click.option("--settle", default=0.0, help="Wait until no result has arrived for this many seconds.")
def gate(
    dataset: str | None,
    run: str,
    baseline: str | None,
    pairwise: str | None,
    pairwise_model: str,
    timeout: float,
    settle: float,
    **limits: list[str],
) -> None:
    """Judge an experiment: exit 0 on a pass, 1 on a failure, and 2 if that cannot be told.

    SCORE is a score, a run-level score, "latency" in milliseconds an item, or "cost" in US dollars an item.
    """
    if (pairwise is not None and baseline is None) or (pairwise_model and pairwise is None):
        raise click.UsageError("--pairwise needs --baseline, and --pairwise-model needs --pairwise.")
    names = [run] if baseline is None else [run, baseline]
    try:
        server = _Server(timeout, settle)
        query = {"candidate": run, "baseline": baseline, "datasetName": dataset}
        found = server.find({key: name for key, name in query.items() if name})
        pairs = [{side: one["id"] for side, one in match.items() if one} for match in found["matches"]]
        if pairwise is not None:
            if len(pairs) > 1:
                raise click.ClickException(f"{_ambiguity(found, run)} {_BE_EXACT}")
            provider, _, model = pairwise_model.partition("/")
            server.verdict(pairs[0])
            server.judge_pairs(pairs[0] | {"criteria": pairwise, "provider": provider, "model": model})
        answer, *others = answers = [server.verdict(ids | limits) for ids in pairs]
        if any(one["verdict"] != answer["verdict"] for one in others):
            outcomes = ", ".join(one["verdict"] for one in answers)
            raise click.ClickException(f"{_ambiguity(found, run)} Their verdicts differ: {outcomes}. {_BE_EXACT}")
        answer["notes"] += found["notes"]
        if others:
            answer["notes"].append(f"{_ambiguity(found, run)} All have this verdict, and the figures are the first's.")
    except click.ClickException as error:
        answer = {"verdict": "cannot tell", "failures": [], "doubts": [error.message], "notes": []}
    click.echo(_report(answer, names))
    raise SystemExit(_EXIT_CODES[answer["verdict"]])


def _ambiguity(found: Answer, name: str) -> str:
    runs = [match["candidate"] for match in found["matches"]]
    listed = "; ".join(f"on {one['ranOn']}, started {one['createdAt']}" for one in runs)
    return f"{len(runs)} runs with different items are named “{name}”: {listed}."


class _Server:
    """Asks the server and waits for it, up to one deadline."""

    def __init__(self, timeout: float, settle: float) -> None:
        from .client import Client

        self._client, self._has_answered = Client(), False
        self._deadline, self._settle = time.monotonic() + timeout, min(settle, timeout)

    def _call(self, method: str, path: str, **options: Answer) -> Answer:
        """A server that has answered once may be restarting. Each of these requests is safe to repeat."""
        from httpx2 import TransportError

        while True:
            try:
                answer: Answer = self._client.call(method, f"/api/v1/{path}", **options)
            except click.ClickException as error:
                # A proxy answers with a page of its own meanwhile, which is no JSON.
                is_away = isinstance(error.__context__, TransportError | ValueError)
                if not (is_away and self._has_answered and self._wait()):
                    raise
            else:
                self._has_answered = True
                return answer

    def _wait(self, seconds: float = 0) -> bool:
        """False if the time is up."""
        left = self._deadline - time.monotonic()
        time.sleep(max(min(seconds or _POLL_SECONDS, left), 0))
        return left > 0

    def _unsettled(self, runs: list[Answer | None]) -> float:
        """The seconds until no result will have arrived for long enough."""
        return max(
            [0, *(self._settle - one["quietSeconds"] for one in runs if one and one["quietSeconds"] is not None)]
        )

    def find(self, query: Answer) -> Answer:
        while True:
            found = self._call("GET", "experiments/find", params=query)
            rest = self._unsettled([one for match in found["matches"] for one in match.values()])
            if not (found["itemsArriving"] or rest):
                break
            if not self._wait(rest):
                raise click.ClickException(
                    "The time ran out while results were still arriving, or waiting for a worker."
                )
        if found["problem"]:
            raise click.ClickException(found["problem"])
        return found

    def judge_pairs(self, body: Answer) -> None:
        """The estimate goes to standard error, which keeps it out of the report."""
        plan = self._call("POST", "pairwise-judgings/estimate", json=body)
        cost = "at an unknown cost" if plan["cost"] is None else f"for about ${plan['cost']:.4f}"
        click.echo(f"Judging {plan['pairs']} pairs takes {plan['calls']} calls to {plan['model']}, {cost}.", err=True)
        self._call("POST", "pairwise-judgings", json=body)

    def verdict(self, query: Answer) -> Answer:
        while True:
            answer = self._call("GET", f"experiments/{'compare' if 'baseline' in query else 'verdict'}", params=query)
            rest = self._unsettled([answer["candidate"], answer.get("baseline")])
            if answer["isFinal"] and not rest:
                return answer
            if not self._wait(rest):
                outcome = "failed" if answer["failures"] else "cannot tell"
                return answer | {
                    "verdict": outcome,
                    "doubts": ["The time ran out before the run was complete.", *answer["doubts"]],
                }


def _report(answer: Answer, names: list[str]) -> str:
    parts = [
        [f"### {answer['verdict'].capitalize()}: {' against '.join(map(_escaped, names))}"],
        [f"On {_escaped(answer['candidate']['ranOn'])}."] if "candidate" in answer else [],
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
