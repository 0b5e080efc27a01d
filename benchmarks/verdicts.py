"""How often the verdict raises a false alarm, and how often it finds a drop of five points."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from .steps import Figure

# The number of items, and how many pairs of runs are drawn of that size.
_EQUAL = (100, 1000)
_WORSE = [(100, 300), (500, 200), (2000, 100)]


def _figures(folder: str) -> list[Figure]:
    os.environ.update(DJANGO_SETTINGS_MODULE="evalhub.settings", EVALHUB_DATA_DIR=folder)
    import django

    django.setup()
    from .simulation import simulate

    found = []
    for scores, repetitions in product((1, 5, 20), (1, 5)):
        design = f"scores: {scores}, repetitions: {repetitions}"
        equal = simulate(scores, repetitions, _EQUAL[0], 0, _EQUAL[1])
        found.append(Figure(f"Equal systems fail the gate ({design})", equal.failed * 100, "%"))
        found.append(Figure(f"Equal systems differ in any score ({design})", equal.any_difference * 100, "%"))
        for items, rounds in _WORSE:
            power = simulate(scores, repetitions, items, 0.05, rounds).failed
            found.append(
                Figure(f"A drop of five points fails the gate at {items:,} items ({design})", power * 100, "%")
            )
    return found


def verdicts() -> Iterator[Figure]:
    """It runs in a process of its own, since the other measurements do not load Django."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as process:
        yield from process.submit(_figures, folder).result()
