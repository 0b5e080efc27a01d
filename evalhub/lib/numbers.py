"""Numbers as people read them."""

from collections.abc import Sequence

# From here on, a float has no reliable last digit.
_HUGE = 1e15


def short_number(number: float, digits: int = 4) -> str:
    """Round to significant digits, but never within the whole part: 0.3333, 12.5, 10,000."""
    rounded = f"{number:,.{digits}g}"
    return f"{number:,.0f}" if "e+" in rounded and abs(number) < _HUGE else rounded


def distinct_numbers(numbers: Sequence[float], digits: int = 4) -> list[str]:
    """As `short_number`, with as many more digits as it takes to tell the numbers apart."""
    texts = [short_number(number, digits) for number in numbers]
    return texts if len(set(texts)) == len(set(numbers)) or digits >= 17 else distinct_numbers(numbers, digits + 1)
