"""The values that rules and datasets give an evaluator's parameters, when a save takes such a parameter away."""

from collections.abc import Collection, Iterator
from typing import Any

from django.dispatch import Signal

from .models import Evaluator
from .parameters import Parameters, fitting

# It is sent with `place`, a rule or a dataset that has lost a value, inside the save's transaction.
override_removed = Signal()


class LostOverridesError(Exception):
    pass


def _losing(evaluator: Evaluator, defaults: Parameters) -> Iterator[tuple[Any, str, list[str]]]:
    """Yield each stored assignment with a value that does not fit the defaults, its noun, and the values' names."""
    for noun in ("rule", "dataset"):
        for stored in getattr(evaluator, f"{noun}assignments").select_related(noun):
            kept = fitting(stored.parameters, defaults)
            if names := [name for name in stored.parameters or () if name not in kept]:
                yield stored, noun, names


def check_overrides(evaluator: Evaluator, defaults: Parameters, ignored_rules: Collection[int] = ()) -> None:
    """Raise LostOverridesError if these defaults remove or retype a parameter that a rule or a dataset sets."""
    sentences = [
        f"The {noun} “{getattr(stored, noun)}” sets “{name}”, which this "
        + ("gives another type." if name in defaults else "removes.")
        for stored, noun, names in _losing(evaluator, defaults)
        for name in names
        if noun != "rule" or stored.rule_id not in ignored_rules
    ]
    if sentences:
        raise LostOverridesError(" ".join(sentences))


def remove_lost_overrides(evaluator: Evaluator, defaults: Parameters) -> None:
    for stored, noun, _ in _losing(evaluator, defaults):
        stored.parameters = fitting(stored.parameters, defaults) or None
        stored.save(update_fields=["parameters"])
        place = getattr(stored, noun)
        override_removed.send(type(place), place=place)
