from typing import Any

from .masks import Mask, mask_of

_REFERENCES = ("id", "datasetRunId", "queueId", "environment")


class _Masked(dict[str, Any]):
    """A body that needs no second pass. So whoever stores scores within a transaction can mask them before it."""


def mask_scores(project_id: int, bodies: list[Any]) -> list[Any]:
    """Masked copies of scores' bodies, as `POST /scores` takes them. They need not be valid."""
    if all(isinstance(body, _Masked) for body in bodies):
        return bodies
    mask = mask_of(project_id)
    return [_Masked(mask_score(mask, body) if mask else body) if isinstance(body, dict) else body for body in bodies]


def mask_score(mask: Mask, body: dict[str, Any]) -> dict[str, Any]:
    masked = {key: mask.data(body[key]) for key in ("comment", "metadata") if key in body}
    ways = {"name": mask.key, "value": mask.text, "sessionId": mask.id} | dict.fromkeys(_REFERENCES, mask.reference)
    return body | masked | {key: way(body[key]) for key, way in ways.items() if isinstance(body.get(key), str)}
