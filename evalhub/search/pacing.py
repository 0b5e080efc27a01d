"""How hard the indexer may work. It shares the worker's interpreter and SQLite's write lock with more urgent work."""

from typing import NamedTuple

from evalhub.work.scheduler import is_at_work
from evalhub.work.wakeups import Work


class Pace(NamedTuple):
    # What one step reads.
    observations: int
    # What one transaction writes, in characters.
    transaction_size: int
    # A step is followed by a rest that is this many times as long.
    rest: float


FULL = Pace(1000, 150_000, 0)
BESIDE_LIVE_WORK = Pace(100, 40_000, 3)
BESIDE_BULK_WORK = Pace(50, 20_000, 20)


def choose_pace(*, is_flooded: bool) -> Pace:
    if is_flooded or is_at_work(Work.QUEUE_BATCHES, Work.CHUNK, Work.BATCH):
        return BESIDE_BULK_WORK
    return BESIDE_LIVE_WORK if is_at_work(Work.ROUTE, Work.LIVE) else FULL
