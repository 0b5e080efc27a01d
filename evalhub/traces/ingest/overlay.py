"""Merges partial statements so that the order of their arrival does not matter."""

from typing import Any

# By key, the rank of the statement that gave the value. An object that several gave has ranks of its own.
Ranks = dict[str, Any]


def overlay(values: dict[str, Any], ranks: Ranks, given: dict[str, Any], rank: int) -> None:
    """Objects merge key by key. Any other value replaces one of the same or a lower rank. `given` is not changed."""
    for key, value in given.items():
        held = ranks.get(key, -1)
        if isinstance(value, dict) and isinstance(values.get(key), dict):
            values[key] = dict(values[key])
            ranks[key] = held if isinstance(held, dict) else dict.fromkeys(values[key], held)
            overlay(values[key], ranks[key], value, rank)
        elif rank >= _highest(held):
            values[key], ranks[key] = value, rank


def _highest(held: int | Ranks) -> int:
    return max(map(_highest, held.values()), default=-1) if isinstance(held, dict) else held
