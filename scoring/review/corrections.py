"""A corrected output, and the dataset items that have it as their expected output."""

from typing import Any

from django.contrib.auth.models import User

from evalhub.datasets.files.columns import cell_value
from evalhub.datasets.models import Dataset, Item, fingerprint
from evalhub.datasets.services import save_dataset, set_expected_output
from evalhub.lib.text import decode
from evalhub.masking.scores import mask_scores
from scoring.scores.models import CORRECTION

from .models import QueueItem
from .services import Subject, store_answers


def correction_body(item: QueueItem, text: str) -> dict[str, Any]:
    """Its "value" is the masked text. This runs the owner's patterns, so call it outside transactions."""
    subject = Subject.of_item(item)
    identity = {"id": f"correction-{fingerprint(item.queue_id, subject.lookup)}", "dataType": CORRECTION}
    body: dict[str, Any]
    [body] = mask_scores(item.project_id, [{**identity, "value": text, **subject.score_body(str(item.queue_id))}])
    return body


def save_correction(item: QueueItem, body: dict[str, Any], author: User) -> None:
    """Empty text removes it. Call this within a transaction on SCORES. Raises ValidationError."""
    if body["value"]:
        store_answers(item.project, author, [body])
    else:
        item.corrections.delete()


def copies_of(item: QueueItem) -> list[Item]:
    """The dataset items that were made from its observation."""
    span = item.span
    made = item.project.dataset_items.from_traces().filter(source_trace_id=span.trace_id, source_span_id=span.span_id)
    return list(made.current().select_related("dataset").order_by("dataset__name", "position"))


def expects(copy: Item, item: QueueItem, correction: str) -> bool:
    return fingerprint(copy.expected_output) == fingerprint(_expected(item, correction))


def put_in_dataset(item: QueueItem, name: str, author: User) -> None:
    """The dataset is made if there is none of this name. Raises ValidationError."""
    dataset = item.project.datasets.filter(name=name).first() or save_dataset(Dataset(project=item.project, name=name))
    summary = f"Took a reviewed observation from {item.queue}"
    set_expected_output(dataset, item.span, _expected(item, item.correction), summary, author)


def _expected(item: QueueItem, correction: str) -> Any:
    return cell_value(correction) if correction else decode(item.span.content.output)
