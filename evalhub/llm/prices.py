"""What a call will cost, roughly."""

from django.utils import timezone

from evalhub.traces.mapping.usage import list_price

_BYTES_PER_TOKEN = 4


def expected_cost(model: str, prompt_bytes: float, output_tokens: float) -> float | None:
    """In US dollars. None if the price is unknown."""
    usage = {"input": round(prompt_bytes / _BYTES_PER_TOKEN), "output": round(output_tokens)}
    return list_price(model, usage, timezone.now())
