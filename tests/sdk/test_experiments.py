import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.api import eventually
from tests.support.experiments import DATASETS, MATCHES, attach, command, compare, run_named
from tests.support.javascript import run_script
from tests.support.needs import shared
from tests.support.older_sdks import older_sdk
from tests.support.pages import signed_in

WITH_LEVEL = MATCHES.replace("    return", "    assert ctx.experiment.item_metadata == {'level': 2}\n    return")
FINAL_ANSWER = """def final(text):
    return text.rpartition("A:")[2].strip().replace(",", "") if "A:" in text else None

def evaluate(ctx):
    return {"scores": [{"name": "correct", "value": final(ctx.observation.output) == final(ctx.experiment.item_expected_output)}]}
"""

pytestmark = pytest.mark.without_database


@pytest.mark.parametrize("client", ["python 5", "python 4", "javascript"])
def test_an_sdk_runs_experiments_on_a_dataset_and_on_local_data(server, client, monkeypatch, pytestconfig):
    api = server.start().api
    api.call("POST", DATASETS, {"name": "geo/capitals v1"})
    attach(api, "geo/capitals v1", api.evaluator(WITH_LEVEL))

    def run_program():
        if client == "javascript":
            run_script("experiment.js", server)
        else:
            environment = server.client_environment | (
                {"PYTHONPATH": str(older_sdk(pytestconfig, "4.18.0"))} if client == "python 4" else {}
            )
            subprocess.run([sys.executable, Path(__file__).with_name("experiment.py")], env=environment, check=True)

    def repeated(scored):
        eventually(
            lambda: (
                (run := run_named(api, "repeated")) and run["items"]["scored"] == scored and not run["items"]["pending"]
            )
        )
        [score] = (run := run_named(api, "repeated"))["scores"]
        return run["replaced"], score["mean"], score["passAtK"], score["passAllK"], score["flaky"]

    run_program()

    eventually(
        lambda: all((run := run_named(api, name)) and run["items"]["scored"] == 2 for name in ("on dataset", "local"))
    )
    run, local = run_named(api, "on dataset"), run_named(api, "local")
    assert [(score["name"], score["n"], score["mean"]) for score in run["scores"]] == [
        ("length", 2, 5),
        ("right", 2, 0.5),
    ]
    assert (run["items"]["total"], run["items"]["failed"], run["runScores"]) == (
        3,
        1,
        [{"name": "answered", "value": 2}],
    )
    assert [(score["name"], score["n"]) for score in local["scores"]] == [("length", 2)]
    assert repeated(scored=10) == (0, 0.2, 1, 0, 2)
    monkeypatch.setenv("AGAIN", "yes")
    run_program()
    assert repeated(scored=2) == (10, 1, None, None, 0)


def test_gsm8k_comes_out_as_published_in_the_page_the_api_and_the_gate(sdk, server, tmp_path):
    rows = [json.loads(line) for line in next(shared("data/gsm8k").glob("*.jsonl")).read_text().splitlines()]
    correct = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
    api, by_question = server.api, {row["question"]: row for row in rows}
    (file := tmp_path / "gsm8k.jsonl").write_text(
        "\n".join(json.dumps({key: row[key] for key in ("question", "ground_truth")}) for row in rows)
    )
    assert command(server, "dataset", "import", file, "--name", "gsm8k")[0] == 0
    attach(api, "gsm8k", api.evaluator(FINAL_ANSWER))
    dataset = sdk.get_dataset("gsm8k")
    for model in correct:
        dataset.run_experiment(
            name=model,
            run_name=model,
            task=lambda *, item, model=model, **_: by_question[item.input][model]["solution"],
        )

    for candidate, improved, regressed, p in [
        ("6b_verification", 209, 152, 0.0031507),
        ("175b_verification", 360, 76, 2.89e-45),
    ]:
        code, table = command(server, "gate", "--dataset", "gsm8k", "--run", candidate, "--baseline", "175b_finetuning")
        assert code == 0, table
        assert float(re.search(rf"\| 1319 \| {improved} \| {regressed} \| (\S+) \| better", table)[1]) == pytest.approx(
            p, rel=2e-3, abs=0
        )
        ids = {"baseline": run_named(api, "175b_finetuning")["id"], "candidate": run_named(api, candidate)["id"]}
        [score] = compare(api, **ids)["scores"]
        assert (score["improved"], score["regressed"], score["pValue"]) == (
            improved,
            regressed,
            pytest.approx(p, rel=2e-3, abs=0),
        )
        assert (
            f"p&nbsp;=&nbsp;{p:.2g}. {improved} improved and {regressed} regressed"
            in signed_in(server).get("experiments/results", params=ids).text
        )
    assert (
        command(server, "gate", "--dataset", "gsm8k", "--run", "6b_finetuning", "--baseline", "175b_finetuning")[0] == 1
    )
    page = signed_in(server).get(f"datasets/dataset/{dataset.id}/runs/").text
    for model, count in correct.items():
        assert run_named(api, model)["scores"][0]["distribution"][0] == {"label": "True", "count": count}
        assert f'{count / 13.19:.1f} %</strong> <span class="muted">n = 1,319'.replace(".0 ", " ") in page
    since = datetime(2020, 1, 1, tzinfo=UTC)
    assert [run.item_count for run in sdk.api.experiments.list(from_start_time=since).data] == [1319] * 4
    assert (
        sdk.api.experiments.list_items(from_start_time=since, limit=1, fields="io,scores").data[0].scores[0].name
        == "correct"
    )
