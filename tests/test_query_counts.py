"""What a page or a chunk asks of the database does not grow with the rows."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from evalhub.search.tasks import indexer
from evalhub.site.schedulers import SCHEDULERS
from tests.support.spans import span

PAGES = {
    "": 41,
    "traces/observation/": 14,
    "traces/{trace}": 31,
    "scoring/execution/": 19,
    "evaluators/evaluator/": 16,
    "evaluators/evaluator/{evaluator}/change/": 19,
    "rules/rule/": 14,
}


def queries(action):
    """Without those that only take or leave a transaction or a lock, which differ between databases."""
    with CaptureQueriesContext(connection) as made:
        action()
    return sum(not re.search("SAVEPOINT|pg_advisory|lock_timeout", query["sql"]) for query in made)


def test_the_main_pages(api, editor, work):
    root = span(output="ok")
    ids = {"evaluator": api.evaluator(), "trace": root["traceId"]}
    api.rule(ids["evaluator"])

    def open_page(path):
        assert editor.get(f"/project/shop/{path.format(**ids)}").status_code == 200

    def count_after(*spans):
        api.ingest(*spans)
        work()
        # A process asks some things only once, such as a model's content type.
        for path in PAGES:
            open_page(path)
        return {path: queries(lambda path=path: open_page(path)) for path in PAGES}

    assert count_after(root) == PAGES
    assert count_after(*[span(parent=root, output="ok") for _ in range(60)]) == PAGES


def test_one_chunk_of_live_traffic(api, work):
    api.rule(api.evaluator())

    def count_for(size):
        spans = [span(output="ok") for _ in range(size)]
        counts = [queries(lambda: api.ingest(*spans))]
        # The indexer works behind live traffic, and its inserts come in statements of fixed sizes.
        for scheduler in (one for one in SCHEDULERS if one is not indexer):
            counts += [queries(lambda scheduler=scheduler, key=key: scheduler.step(key)) for key in scheduler.due()]
        assert len(api.scores()) == len(api.observations())
        return counts

    count_for(1)

    # Storing, routing, scoring, rolling up.
    assert count_for(2) == count_for(30) == [10, 18, 16, 14]
