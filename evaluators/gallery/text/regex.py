import json
import re

PATTERN = r"\bORD-\d{6}\b"


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    found = re.search(PATTERN, text_of(ctx.observation.output))
    comment = f"Found {found[0]}" if found else None
    return EvaluationResult(scores=[Score(name="matches_pattern", value=bool(found), comment=comment)])


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
