import subprocess
import time

import psutil
import pytest

from tests.support.api import EVALUATORS, eventually
from tests.support.experiments import MATCHES, command, item_span, make_dataset, send_run
from tests.support.listener import verdict
from tests.support.server import COMMAND

pytestmark = pytest.mark.without_database


def test_the_gate_passes_fails_or_cannot_tell(server, provider):
    api = server.start().api
    provider.connect(api)
    provider.respond = lambda request: verdict("A")
    dataset = make_dataset(api, 10, evaluator := api.evaluator(MATCHES))
    for run, marks in {
        "good": "1" * 10,
        "fine": "1111111110",
        "bad|<b>": "1100000000",
        "broken": "111111111F",
        "partial": "11111-----",
    }.items():
        send_run(api, dataset, run, marks)

    def gate(run, *options):
        return command(server, "gate", "--dataset", "quiz", "--run", run, *options)

    code, table = gate("fine", "--baseline", "good", "--min", "right=0.9")
    assert code == 0
    assert "| right | 1 | 0.9 | -0.1 (-0.445 to +0.259) | 10 | 0 | 1 | 1 | no detectable difference |" in table
    assert "A drop of up to 44.5 points could have been missed" in table
    for arguments, code, words in [
        (["fine", "--min", "right=0.95"], 1, "“right” is 0.9, and must be ≥ 0.95"),
        (["bad|<b>", "--baseline", "good"], 1, r"Failed: bad\|\<b\> against good"),
        (
            ["fine", "--baseline", "good", "--max-drop", "right=0.05", "--max-regressions", "right=1"],
            1,
            "worse by 0.1,",
        ),
        (["fine", "--baseline", "good", "--pairwise", "Better?"], 0, "| pairwise: Better? | 0 | 0 | 10 |"),
        (["fine", "--baseline", "good", "--pairwise", ""], 2, "It is empty"),
        (["good", "--baseline", "bad|<b>", "--lower-is-better", "right"], 1, "On quiz."),
        (["absent"], 2, "no run “absent”. The newest are: “"),
        (["good", "--min", "typo=1"], 2, "no number for “typo”"),
        (["broken", "--min", "right=0.5"], 2, "1 of 10 items failed"),
        (["partial", "--timeout", "0"], 2, "5 of 10"),
    ]:
        found, output = gate(*arguments)
        assert (found, words in output) == (code, True), output
    api.call("PATCH", f"{EVALUATORS}/{evaluator}", {"sourceCode": MATCHES + "\n"})
    send_run(api, dataset, "newer", "1" * 10)
    assert "different versions" in (answer := gate("newer", "--baseline", "good"))[1]
    assert answer[0] == 2


def test_the_gate_waits_for_the_next_round_and_for_a_restart_and_names_an_ambiguity(server):
    api = server.start().api
    dataset = make_dataset(api, 2, evaluator := api.evaluator(MATCHES))
    send_run(api, dataset, "slow", "11", "1-", process="one")
    arguments = [COMMAND, "gate", "--run", "slow", "--min", "right=0.9", "--settle", "0.5", "--timeout", "60"]
    with subprocess.Popen(arguments, env=server.client_environment, stdout=subprocess.PIPE, text=True) as gate:
        eventually(lambda: psutil.Process(gate.pid).net_connections())
        time.sleep(0.5)
        server.kill()
        api = server.start().api
        send_run(api, dataset, "slow", "-0", process="one")
        assert ("is 0.75" in gate.communicate()[0], gate.returncode) == (True, 1)

    other = make_dataset(api, 1, evaluator, name="other")
    one = item_span(other, "slow", "other-0", "a0")
    next(pair for pair in one["attributes"] if pair["key"] == "langfuse.experiment.id")["value"] = {"stringValue": "2"}
    api.ingest(one)
    code, report = command(server, "gate", "--run", "slow", "--min", "right=0.9")
    assert (code, "Their verdicts differ: passed, failed" in report) == (2, True), report
