import json

import pytest

from tests.support.spans import span

QUEUES, CONFIGS = "/project/shop/review/queue", "/api/public/score-configs"


@pytest.fixture
def config(api):
    return api.call("POST", CONFIGS, {"name": "acceptable", "dataType": "BOOLEAN"})["id"]


@pytest.fixture
def make_queue(editor, project, config):
    def make(*conditions, **fields):
        form = {"name": "Q", "configs": config, "is_filling": "on", "filter": json.dumps(conditions), "random_share": 0}
        assert editor.post(f"{QUEUES}/add/", form | fields).status_code == 302
        return project.queues.last()

    return make


@pytest.fixture
def item_page(api, editor, work, make_queue):
    queue = make_queue()
    api.ingest(span(input="Hi", output="Hello"))
    work()
    return editor.post(f"{QUEUES}/{queue.pk}/next/").url
