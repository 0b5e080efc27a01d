import random

from tests.support.api import eventually
from tests.support.load import SLOW, Load
from tests.support.spans import span


def test_killing_server_and_worker_in_mid_run_loses_and_doubles_nothing(server):
    load, chance = Load(server.start()), random.Random(1)
    for _ in range(3):
        scored = len(server.api.scores())
        eventually(lambda: len(server.api.scores()) > scored)  # noqa: B023
        load.go_on(chance)
        server.kill()
        server.start()

    load.assert_all_scored_once()


def test_a_killed_worker_is_replaced_and_one_whose_server_is_killed_exits(server):
    load = Load(server.start())
    eventually(server.api.scores)
    first = server.own_worker()

    first.kill()
    second = eventually(lambda: (worker := server.own_worker()) != first and worker)
    load.assert_all_scored_once()
    server.process.kill()

    eventually(lambda: not second.is_running() or second.status() == "zombie")


def test_a_batch_survives_a_restart(server):
    api = server.start().api
    api.ingest(*(span() for _ in range(600)))
    batch = api.batch(api.evaluator(SLOW))
    eventually(api.scores)

    server.kill()

    api = server.start("--no-worker").api
    assert 0 < len(api.scores()) < 600
    server.add_worker()
    assert api.finished(batch)["completed"] == len(api.scores()) == 600
