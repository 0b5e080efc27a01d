"""A sample that comes with a request, as it would be stored."""

from dataclasses import replace
from typing import Any

from evalhub.masking.masks import Mask
from evaluators.contract.samples import Sample

_CONTENT = ("input", "output", "expected_output", "metadata", "item_metadata", "tool_calls", "events", "tags")
_TEXTS = ("name", "status_message")
_IDS = ("user_id", "session_id")
# A request may put any text in these.
_REFERENCES = ("id", "trace_id", "parent_id", "type", "model", "level", "start_time", "end_time")


def mask_sample(mask: Mask, sample: Sample) -> Sample:
    """For a sample that was made from a context. One that was loaded from the database is masked already."""
    if not mask:
        return sample
    ways = ((_CONTENT, mask.data), (_TEXTS, mask.text), (_IDS, mask.id), (_REFERENCES, mask.reference))
    own: dict[str, Any] = {name: way(getattr(sample, name)) for names, way in ways for name in names}
    return replace(
        sample,
        **own,
        usage={mask.key(name): count for name, count in sample.usage.items()},
        trace=None if sample.trace is None else [mask_sample(mask, span) for span in sample.trace],
        descendants=[mask_sample(mask, span) for span in sample.descendants] or (),
    )
