"""Times every request of `requests/` over HTTP."""

import pkgutil
import statistics
from collections.abc import Iterator
from functools import partial
from importlib import import_module

from tests.support.pages import signed_in
from tests.support.server import Server

from ..steps import Figure, seconds
from . import requests

_TIMES = 3
# A request that takes longer than this is timed only once.
_LONG_SECONDS = 1


def time_requests(server: Server, target_ms: int) -> Iterator[Figure]:
    """Yield each request's time, and then a summary for each group. A first request warms the caches."""
    pages = signed_in(server)
    for group in pkgutil.iter_modules(requests.__path__):
        times = []
        for case in import_module(f"{requests.__name__}.{group.name}").cases(server.api):
            send = partial(case.send, server.api, pages)
            repeats = 1 if seconds(send) > _LONG_SECONDS else _TIMES
            times.append(statistics.median(seconds(send) for _ in range(repeats)) * 1000)
            yield Figure(f"{group.name}: {case.name}", times[-1], "ms")
        within = sum(taken <= target_ms for taken in times)
        yield Figure(
            f"{group.name}, the median", statistics.median(times), f"ms, {within} of {len(times)} in {target_ms} ms"
        )
