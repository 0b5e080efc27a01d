"""Spans with images, and the upload and download of files."""

import json
from collections.abc import Iterator
from functools import partial

from tests.support.api import TRACES, Api
from tests.support.media import asking_about, download, png, upload, uri
from tests.support.spans import export, span

from .steps import Figure, fresh_server, median_ms, seconds

_SPANS, _SPANS_PER_REQUEST = 300, 10
_SMALL, _LARGE = 200_000, 10_000_000
_READS_THE_QUESTION = "def evaluate(ctx):\n    return {'scores': [{'name': 'asks', 'value': bool(ctx.question)}]}"


def media() -> Iterator[Figure]:
    with fresh_server() as server:
        api = server.api
        pictures = [png(_SMALL) for _ in range(_SPANS)]
        yield Figure("Spans that each have a new image of 200 KB", _spans_per_second(api, pictures), "per second")
        yield Figure("Spans whose image of 200 KB is stored", _spans_per_second(api, pictures), "per second")
        assert download(api, pictures[-1]) == pictures[-1]

        files = [png(_SMALL) for _ in range(100)]
        rate = len(files) / seconds(lambda: [upload(api, file) for file in files])
        yield Figure("Uploads of 200 KB", rate, "per second")
        large = [png(_LARGE) for _ in range(6)]
        left = iter(large)
        yield Figure("Upload of 10 MB, median", median_ms(lambda: upload(api, next(left)), 5), "ms")
        yield Figure("Download of 10 MB, median", median_ms(partial(download, api, large[0]), 5), "ms")
        assert download(api, large[-1]) == large[-1]

        api.ingest(sent := span(input=asking_about(uri(large[0]))))
        body = {"evaluatorId": api.evaluator(_READS_THE_QUESTION), "observationId": sent["spanId"]}
        run = partial(api.call, "POST", "/api/v1/test-runs", body)
        yield Figure("Test run on a span with an image of 10 MB, median", median_ms(run, 5), "ms")
        assert run()["scores"][0]["value"] is True


def _spans_per_second(api: Api, pictures: list[bytes]) -> float:
    spans = [span(input=asking_about(uri(picture))) for picture in pictures]
    starts = range(0, len(spans), _SPANS_PER_REQUEST)
    bodies = [json.dumps(export(*spans[start : start + _SPANS_PER_REQUEST])) for start in starts]
    post = partial(api.post, TRACES, headers={"Content-Type": "application/json"})
    return len(spans) / seconds(lambda: [post(content=body).raise_for_status() for body in bodies])
