import json
import re

FORBIDDEN = ["guarantee", "risk-free", "as an AI"]


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    text = text_of(ctx.observation.output)
    found = [word for word in FORBIDDEN if re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE)]
    comment = f"Found: {', '.join(found)}" if found else None
    return EvaluationResult(scores=[Score(name="no_forbidden_words", value=not found, comment=comment)])


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
