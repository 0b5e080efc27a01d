"""The endpoints for comments, annotation queues, prompts and scores, with few rows and with many."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from tests.support.spans import span

from .steps import Figure, fresh_server, median_ms

_PUBLIC = "/api/public"
# It runs in the server's own Django, since the API would take minutes to write this many rows one by one.
_FILL = """
from django.db import transaction
from django.utils import timezone
from evalhub.db import insert_rows
from evalhub.prompts.models import Prompt
from scoring.models import Score
from scoring.review.models import Comment, Queue, QueueItem

queue, now, numbers = Queue.objects.get(), timezone.now(), range({start}, {stop})
own = dict(project_id=queue.project_id)
with transaction.atomic():
    insert_rows(Comment, [dict(trace_id=f"t{{n}}", text="A remark") for n in numbers], shared=own)
    items = [dict(object_id=f"t{{n}}", answer_count=n % 2) for n in numbers]
    insert_rows(QueueItem, items, shared=own | dict(queue_id=queue.pk, kind="trace"))
    labels = {{8: ["production"], 9: ["latest"]}}
    versions = [dict(name=f"p{{n // 10}}", version=n % 10 + 1, labels=labels.get(n % 10, [])) for n in numbers]
    insert_rows(Prompt, versions, shared=own | dict(content="Answer kindly. " * 30))
    scores = [dict(sent_id=f"s{{n}}", trace_id=f"t{{n}}", metadata=dict(plan=n % 7)) for n in numbers]
    alike = dict(name="good", data_type="NUMERIC", number=1, source="API", timestamp=now)
    insert_rows(Score, scores, shared=own | alike)
"""
_BY_METADATA = '[{"type":"stringObject","column":"metadata","key":"plan","operator":"=","value":"3"}]'


def langfuse_endpoints() -> Iterator[Figure]:
    """Each table has that many rows. A prompt has ten versions, and a page has 50 rows."""
    with fresh_server("--no-worker") as server:
        api, fresh = server.api, count()

        def get(path: str, **query: str) -> object:
            return api.call("GET", f"{_PUBLIC}/{path}", **query)

        def post(path: str, **body: object) -> dict[str, str]:
            return dict(api.call("POST", f"{_PUBLIC}/{path}", body))

        api.ingest(root := span())
        items = f"annotation-queues/{post('annotation-queues', name='queue', scoreConfigIds=[])['id']}/items"
        post("v2/prompts", name="part", prompt="Be kind.", labels=["production"])
        post(
            "v2/prompts", name="whole", prompt="@@@langfusePrompt:name=part|label=production@@@", labels=["production"]
        )
        calls = {
            "List comments": partial(get, "comments"),
            "List a trace's comments": partial(get, "comments", objectType="TRACE", objectId="t5"),
            "Add a comment": partial(post, "comments", objectType="TRACE", objectId=root["traceId"], content="Hi"),
            "List a queue's items": partial(get, items),
            "List its pending items": partial(get, items, status="PENDING"),
            "Add an item": lambda: post(items, objectType="TRACE", objectId=f"new{next(fresh)}"),
            "List prompts": partial(get, "v2/prompts"),
            "List prompts by label": partial(get, "v2/prompts", label="production"),
            "List prompts, version 3": partial(get, "v3/prompts"),
            "Fetch a prompt that includes another": partial(get, "v2/prompts/whole"),
            "Add a version of the included one": partial(post, "v2/prompts", name="part", prompt="Be brief."),
            "List scores with their traces": partial(get, "v2/scores"),
            "Filter scores by metadata": partial(get, "v2/scores", filter=_BY_METADATA),
        }
        for start, stop in ((0, 1000), (1000, 100_000)):
            status, *output = server.run("manage", "shell", "-c", _FILL.format(start=start, stop=stop))
            assert status == 0, output
            for name, call in calls.items():
                yield Figure(f"{name}, {stop:,} rows", median_ms(call, 5), "ms")
