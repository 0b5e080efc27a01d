"""What a prompt experiment would meet and cost, from the dataset's real items."""

from collections import Counter
from dataclasses import dataclass, field

from evalhub.datasets.models import Dataset, ItemQuerySet
from evalhub.lib.text import as_text, dump_json
from evalhub.llm.pricing.prices import BYTES_PER_TOKEN, expected_usage
from evalhub.llm.services import Model
from evalhub.prompts.models import Prompt
from evalhub.prompts.services import render
from evaluators.contract.samples import Sample

# Where an item has no expected output to go by.
_USUAL_OUTPUT_BYTES = 1200
_SAMPLES = 20


@dataclass
class PromptForecast:
    items: int = 0
    problems: Counter[str] = field(default_factory=Counter)
    first: list[dict[str, str]] = field(default_factory=list)
    cost: float | None = None

    @property
    def usable(self) -> int:
        return self.items - self.problems.total()


def forecast_prompt(items: ItemQuerySet, prompt: Prompt, model: Model, repetitions: int) -> PromptForecast:
    forecast, sent, expected = PromptForecast(), 0, 0
    for input, output in items.order_by("position").values_list("input", "expected_output").iterator():
        forecast.items += 1
        try:
            messages = render(prompt, input)
        except ValueError as error:
            forecast.problems[str(error)] += 1
            continue
        forecast.first = forecast.first or messages
        sent += len(dump_json(messages).encode())
        expected += max(len((as_text(output) or "").encode()), _USUAL_OUTPUT_BYTES)
    if count := forecast.usable:
        each = model.cost(expected_usage(sent / count, expected / count / BYTES_PER_TOKEN))
        forecast.cost = None if each is None else each * count * repetitions
    return forecast


def item_samples(dataset: Dataset, version: int | None = None) -> list[Sample]:
    """Items as evaluators would see them, with the expected output standing in for the output."""
    return [
        Sample(
            as_text(item.input),
            as_text(item.expected_output),
            in_experiment=True,
            expected_output=as_text(item.expected_output),
            item_metadata=item.metadata,
        )
        for item in dataset.active_items(version).order_by("position")[:_SAMPLES]
    ]
