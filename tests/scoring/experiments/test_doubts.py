"""Ways in which a broken application could pass, each beside the healthy run that must."""

import time
from datetime import UTC, datetime

import pytest

from scoring.experiments.results import Results
from tests.support.experiments import MATCHES, compare, item_span, make_dataset, run_named, send_run
from tests.support.spans import as_attributes, span

PAGE = "/project/shop/experiments/results"
SCORES = "/api/public/scores"
NOW = time.time() - 600
SKIPS = MATCHES.replace(
    "    return",
    "    if ctx.observation.output == 'no': return EvaluationResult(scores=[], skipped='Not mine.')\n    return",
)

pytestmark = pytest.mark.without_database


def alone(api, run, **limits):
    return api.call("GET", "/api/v1/experiments/verdict", candidate=run, **limits)


def says(found, verdict, words):
    reasons = " ".join(found["failures"] + found["doubts"] + found["notes"])
    assert (found["verdict"], words in reasons) == (verdict, True), reasons


def test_empty_replies_cannot_tell_where_they_could_change_the_verdict(api, provider, work):
    provider.connect(api)
    dataset = make_dataset(api, 4, api.judge())
    api.ingest(*(item_span(dataset, "a", f"quiz-{n}", output) for n, output in enumerate(["x", "y", "z", " "])))
    work()

    name = run_named(api, "a")["scores"][0]["name"]
    says(alone(api, "a", min=f"{name}=0.9"), "cannot tell", "the reply is empty in 1 of 4 items")
    says(alone(api, "a", min=f"{name}=0.7"), "passed", "“judge” skipped 1 of 4 items")


def test_no_verdict_is_final_while_results_of_its_runs_wait_for_a_worker(api, work):
    dataset = make_dataset(api, 10, api.evaluator(MATCHES))
    for run in ("main", "a", "b"):
        send_run(api, dataset, run, "1" * 10, process="old", start=NOW)
    work()
    send_run(api, dataset, "a", "0" * 10, process="new", start=NOW + 10)

    for found in (compare(api, "main", "a"), compare(api, "a", "b"), alone(api, "a", min="right=1")):
        says(found, "cannot tell", "In “a”, 10 new results still wait for a worker")
        assert not found["isFinal"]
    says(compare(api, "main", "b"), "passed", "")
    work()
    says(compare(api, "main", "a"), "failed", "“right” is worse")


def test_skipping_more_than_the_baseline_cannot_tell_and_skipping_by_design_passes(api, work):
    dataset = make_dataset(api, 16, api.evaluator(SKIPS))
    for run, skipped in {"main": 2, "same": 3, "more": 9}.items():
        send_run(api, dataset, run, "0" * skipped + "1" * (16 - skipped))
    work()

    says(compare(api, "main", "same", min="right=1"), "passed", "skipped 3 of 16 items. Not mine.")
    says(compare(api, "main", "more"), "cannot tell", "skipped significantly more")


@pytest.mark.parametrize(("again", "verdict"), [("000", "cannot tell"), ("111", "passed")])
def test_a_run_made_again_in_part_passes_only_if_that_part_does(api, work, again, verdict):
    dataset = make_dataset(api, 10, api.evaluator(MATCHES))
    for run in ("main", "a"):
        send_run(api, dataset, run, "1" * 10, process="old", start=NOW)
    work()
    send_run(api, dataset, "a", again, process="new", start=NOW + 10)
    work()

    says(alone(api, "a", min="right=0.7"), verdict, "7 of 10 items are from an earlier process")
    says(compare(api, "main", "a"), verdict, "replaced the results of 3 items")


def test_shards_that_are_all_made_again_are_one_run(api, work):
    dataset = make_dataset(api, 4, api.evaluator(MATCHES))
    for n, marks in enumerate(["11--", "--11", "11--", "--10"]):
        send_run(api, dataset, "a", marks, process=str(n), start=NOW + 10 * n)
        work()

    found = alone(api, "a", min="right=0.7")
    assert (found["verdict"], "earlier process" in str(found["notes"])) == ("passed", False)


@pytest.mark.parametrize("is_one_step", [True, False])
def test_of_two_processes_at_once_one_wins_throughout(api, work, is_one_step):
    dataset = make_dataset(api, 2, api.evaluator(MATCHES))
    for n, (process, marks) in enumerate([("x", "1-"), ("y", "0-"), ("y", "-0"), ("x", "-1")]):
        send_run(api, dataset, "a", marks, process=process, start=NOW + n)
        if not is_one_step:
            work()
    work()

    assert run_named(api, "a")["scores"][0]["mean"] in (0, 1)


@pytest.mark.parametrize(
    ("first", "process", "pause", "verdict"),
    [("00", None, 6, "cannot tell"), ("11", None, 6, "passed"), ("00", "x", 6, "passed"), ("00", None, 4000, "passed")],
)
def test_results_that_a_guess_replaced_cannot_help_a_run_pass(api, work, first, process, pause, verdict):
    dataset = make_dataset(api, 2, api.evaluator(MATCHES))
    send_run(api, dataset, "a", first, start=NOW - pause)
    send_run(api, dataset, "a", "11", process=process, start=NOW)
    work()

    says(alone(api, "a", min="right=0.9"), verdict, "replaced" if verdict == "passed" else "service.instance.id")


def test_a_nameless_sender_runs_until_its_own_evaluator_has_scored(api, work):
    dataset = make_dataset(api, 1)
    for start in (NOW, NOW + 7):
        [one] = send_run(api, dataset, "a", "1", start=start)
        moment = datetime.fromtimestamp(start + 6.99, UTC).isoformat()
        api.call("POST", SCORES, {"name": "own", "value": 1, "traceId": one["traceId"], "timestamp": moment})
        work()

    assert (run_named(api, "a")["repetitions"], run_named(api, "a")["replaced"]) == (2, 0)


def test_labels_and_stray_scores_are_notes_and_a_maximum_sets_the_direction(api, editor, work):
    dataset = make_dataset(api, 8)
    for run, tone, toxicity in (("a", "polite", 0.0), ("b", "rude", 0.4)):
        traces = [one["traceId"] for one in send_run(api, dataset, run, "1" * 8)]
        values = {"tone": tone, "toxicity": toxicity}
        api.call("POST", SCORES, [{"name": k, "value": v, "traceId": id} for k, v in values.items() for id in traces])
        api.call("POST", SCORES, [{"name": name, "value": 1, "traceId": traces[0]} for name in ("thumbs", f"of {run}")])
    work()

    says(found := compare(api, "a", "b"), "passed", "changed on 8 items: rude 0 % to 100 %, polite 100 % to 0 %")
    says(found, "passed", "Only a few items of “a” have “of a”")
    for options in ({"max": "toxicity=0.5"}, {"lowerIsBetter": "toxicity"}):
        says(compare(api, "a", "b", **options), "failed", "“toxicity” is worse")
        page = editor.get(PAGE, {"baseline": "a", "candidate": "b"} | options).context
        assert (page["verdicts"][0].outcome, ("changed", 8) in page["views"]) == ("failed", True)


def test_names_find_local_runs_first_and_never_pair_different_data(api, work):
    dataset = make_dataset(api, 1)
    for n, (name, item) in enumerate([("x", "hard"), ("x", "easy"), ("x", "easy"), ("main", "hard"), ("main", "easy")]):
        one = span(start=NOW + n)
        of_run = {"id": str(n), "name": name, "item.id": item, "item.root_observation_id": one["spanId"]}
        one["attributes"] += as_attributes({f"langfuse.experiment.{key}": value for key, value in of_run.items()})
        api.ingest(one)
    for run in ("x", "only here"):
        send_run(api, dataset, run, "1")
    work()

    def find(candidate, **query):
        found = api.call("GET", "/api/v1/experiments/find", candidate=candidate, **query)
        return [[one and one["id"] for one in match.values()] for match in found["matches"]] or found["problem"]

    assert find("x", baseline="main") == [["2", "4"], ["0", "3"]]
    assert (find("x", datasetName="quiz"), find("only here")) == ([["x", None]], [["only here", None]])
    assert "ran on quiz, but “main” on local data" in find("only here", baseline="main")


def test_the_rate_counts_from_when_a_run_went_on(api, project, work):
    dataset = make_dataset(api, 4, api.evaluator(MATCHES))
    send_run(api, dataset, "a", "1---", start=NOW)
    send_run(api, dataset, "a", "-11-", start=time.time() - 10)
    work()

    assert Results(project.experiments.get()).rate == pytest.approx(0.2, rel=0.5)
