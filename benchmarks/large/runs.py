"""Large runs and a large dataset, among the many observations and scores of a filled project."""

import random
import subprocess
from collections.abc import Iterator
from functools import partial

from tests.support.api import Api, eventually
from tests.support.experiments import attach, compare, item_span, run_named, upload
from tests.support.pages import signed_in
from tests.support.server import Server

from ..experiments import TWO_SCORES
from ..steps import Figure, median_ms, page_ms, seconds

_ITEMS, _ROWS, _PER_REQUEST = 10_000, 100_000, 1000
_RUNS = ("large-a", "large-b")


def runs(server: Server) -> Iterator[Figure]:
    """The server needs a worker. The runs and their traces stay, and the large dataset is deleted."""
    api, pages = server.api, signed_in(server)
    _send_runs(api)
    both = "baseline={}&candidate={}".format(*_RUNS)
    for name, path in {
        "The list of experiments": "experiments/experiment/",
        f"A run of {_ITEMS:,} items": f"experiments/results?baseline={_RUNS[0]}",
        "The comparison of two such runs": f"experiments/results?{both}",
        "The comparison, by the items' metadata": f"experiments/results?{both}&by=topic",
    }.items():
        yield Figure(name, page_ms(pages, path), "ms")
    for path in ("/api/v1/experiments", "/api/public/experiments", "/api/public/experiment-items"):
        yield Figure(path, median_ms(partial(api.call, "GET", path), 3), "ms")
    yield Figure("The comparison, through the API", median_ms(partial(compare, api, *_RUNS), 3), "ms")
    gate = [server.command, "gate", "--settle", "0", "--baseline", _RUNS[0], "--run", _RUNS[1]]
    run_gate = partial(subprocess.run, gate, env=server.client_environment, capture_output=True, check=True)
    yield Figure("evalhub gate on the two runs", seconds(run_gate), "s")

    dataset = _dataset(api, "large", _ROWS)
    items = f"datasets/item/?dataset={dataset}"
    for name, query in {"the first page": "", "the last page": "&p=2000", "a search for nothing": "&q=absent"}.items():
        yield Figure(f"A dataset of {_ROWS:,} items: {name}", page_ms(pages, items + query), "ms")
    export = partial(pages.get, f"datasets/dataset/{dataset}/export.csv")
    yield Figure("Its export as CSV", seconds(lambda: export().raise_for_status()), "s")
    form = {"post": "yes", "csrfmiddlewaretoken": pages.cookies["evalhub_csrf"]}
    yield Figure("Its deletion", seconds(lambda: pages.post(f"datasets/dataset/{dataset}/delete/", data=form)), "s")
    assert api.get("/api/public/v2/datasets/large").status_code == 404


def _dataset(api: Api, name: str, size: int) -> str:
    rows = (f"{name}-{n},{'question ' * 20}{n},answer {n},topic {n % 7}\n" for n in range(size))
    upload(api, "items.csv", "id,input,output,topic\n" + "".join(rows), name).raise_for_status()
    return str(api.call("GET", f"/api/public/v2/datasets/{name}")["id"])


def _send_runs(api: Api) -> None:
    """The second is a little better, so that the gate passes."""
    dataset, chance = _dataset(api, "quiz", _ITEMS), random.Random(1)
    attach(api, "quiz", api.evaluator(TWO_SCORES, name="two scores"))
    for lead, run in enumerate(_RUNS):
        for first in range(0, _ITEMS, _PER_REQUEST):
            numbers = range(first, first + _PER_REQUEST)
            api.ingest(*(item_span(dataset, run, f"quiz-{n}", str(chance.random() + lead / 50)) for n in numbers))
    for name in _RUNS:
        eventually(partial(_is_scored, api, name), 600)


def _is_scored(api: Api, name: str) -> bool:
    return bool((run := run_named(api, name)) and run["items"]["scored"] == _ITEMS)
