import json

REQUIRED = ["refund", "5 business days"]


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    text = text_of(ctx.observation.output).lower()
    missing = [phrase for phrase in REQUIRED if phrase.lower() not in text]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="contains", value=not missing, comment=comment)])


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
