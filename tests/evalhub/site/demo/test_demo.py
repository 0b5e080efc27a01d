"""The Demo project, as it is made and once a worker has been through it."""

import gzip
import html
import re
import tomllib
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

from evalhub.llm.models import Connection
from evalhub.projects.models import Role
from evalhub.site import demo as package
from evalhub.site.demo import add_demo
from evalhub.site.demo.agent import ROOT_NAME
from evalhub.site.demo.traffic import CHEAPER_MODEL
from evaluators.drafts import Draft
from evaluators.models import Evaluator
from scoring.models import Batch, Execution, JudgeCall, Score
from tests.support import listener
from tests.support.needs import ROOT

FOLDER = Path(package.__file__).parent
SCRIPT = tomllib.loads(Path(__file__).with_name("conversations.toml").read_text("utf-8"))
VERDICTS = tomllib.loads((FOLDER / "verdicts.toml").read_text("utf-8"))
TURNS = [turn for turns in SCRIPT.values() for turn in turns]


@pytest.fixture
def demo(db):
    return add_demo()


def roots(demo):
    return demo.observations.filter(name=ROOT_NAME).order_by("start_time")


def prompt_text(execution):
    content = execution.calls.get().prompt[-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def questions_scored(demo, name, value):
    traces = set(Score.objects.filter(name=name, number=value).values_list("trace_id", flat=True))
    return [turn["question"] for turn, root in zip(TURNS, roots(demo), strict=True) if root.trace_id in traces]


@pytest.mark.without_database
def test_the_recording_holds_no_path_or_address():
    recording = gzip.decompress((FOLDER / "agent.pb.gz").read_bytes())

    assert re.findall(rb"site-packages|Traceback|/home/|/tmp/|https?://|host\.name", recording) == []


@pytest.mark.without_database
def test_the_agents_turns_are_of_the_last_day_and_in_their_sessions(demo):
    turns, now = list(roots(demo)), timezone.now()

    assert Counter(root.session_id for root in turns) == {session: len(script) for session, script in SCRIPT.items()}
    assert now - timedelta(days=1) < turns[0].start_time < turns[-1].end_time < now
    assert [span.name for span in demo.observations.filter(session_id__in=SCRIPT, level="ERROR")] == ["refund"]


@pytest.mark.without_database
def test_each_recorded_verdict_is_on_the_turn_or_session_that_it_was_given_for(demo):
    on_turns = Execution.objects.filter(evaluator__name="Helpfulness").order_by("observation__start_time")
    verdicts = [verdict for session in SCRIPT for verdict in VERDICTS["helpfulness"][session]]

    for execution, turn, verdict in zip(on_turns, TURNS, verdicts, strict=True):
        score = Score.objects.get(execution=execution)
        assert (execution.status, score.value, score.comment) == ("COMPLETED", verdict["score"], verdict["reasoning"])
        assert turn["question"] in prompt_text(execution)
        assert turn["reply"] in prompt_text(execution)
    for session, turns in SCRIPT.items():
        score = Score.objects.get(name="User frustration", session_id=session)
        assert score.comment == VERDICTS["user_frustration"][session][0]["reasoning"]
        assert [prompt_text(score.execution).count(turn["question"]) for turn in turns] == [1] * len(turns)


@pytest.mark.without_database
def test_the_judges_say_that_no_model_was_called_and_claim_no_tokens_or_cost(demo):
    judges = Evaluator.objects.filter(calls__isnull=False).distinct()

    assert [(judge.state, "model-labelled" in judge.description) for judge in judges] == [
        (Evaluator.State.INACTIVE, True)
    ] * 2
    assert set(JudgeCall.objects.values_list("model", "input_tokens", "output_tokens", "cost")) == {
        ("a recorded verdict", None, None, None)
    }
    assert not Connection.objects.exists()


def test_the_rules_find_the_agents_faults_and_leave_the_judges_alone(demo, member, work, later):
    work()
    later(3600)
    work()

    assert set(Execution.objects.values_list("status", flat=True)) == {"COMPLETED", "SKIPPED"}
    assert set(Batch.objects.values_list("status", flat=True)) == {"COMPLETED"}
    assert questions_scored(demo, "no_personal_data", False) == [SCRIPT["agent-110"][0]["question"]]
    assert questions_scored(demo, "tool_called", False) == [SCRIPT["agent-104"][0]["question"]]
    assert questions_scored(demo, "answered", False) == [
        SCRIPT["agent-103"][1]["question"],
        SCRIPT["agent-107"][0]["question"],
    ]
    for name in ("status_right", "tool_arguments", "chunks_traceable"):
        assert set(Score.objects.filter(name=name).values_list("number", flat=True)) == {0, 1}
    assert questions_scored(demo, "chunks_traceable", False) == []
    assert Score.objects.current().filter(execution__calls__isnull=False).count() == len(TURNS) + len(SCRIPT)
    assert not any(evaluator.is_blocked for evaluator in Evaluator.objects.all())

    client = member(Role.VIEWER, demo)
    links = re.findall(r'href="([^"]*name=answered[^"]*)">Why is it failing', client.get("/project/demo/").text)
    answer = client.get(html.unescape(links[0]))
    guide = (ROOT / "docs/guides/find-why-a-score-dropped.md").read_text()
    for figure in ("about 21 of the 28 failures", "45.8 %", "2.3 %", "22 failing", "26 ×"):
        assert (figure in guide, figure in answer.text) == (True, True), figure
    assert [answer.context[part][0]["title"] for part in ("changes", "segments")] == [f"Model “{CHEAPER_MODEL}”"] * 2


@pytest.mark.without_database
def test_a_connected_model_replaces_the_recorded_verdicts(demo, api_of, provider, work):
    api, judge = api_of(demo), Evaluator.objects.get(name="Helpfulness")
    provider.connect(api)
    provider.respond = lambda request: listener.verdict(3)

    api.batch(str(judge.pk), filter=judge.sample_filter, rerun=True)
    work()

    assert [score.value for score in Score.objects.current().filter(evaluator=judge)] == [3] * len(TURNS)


@pytest.mark.without_database
def test_the_demos_own_checks_pass_their_cases(demo):
    checks = [Evaluator.objects.get(name=name) for name in ("Offers a next step", "Status matches the lookup")]

    assert [complaint for check in checks for _, complaint in Draft.of(check).run_cases()] == ["", ""]
