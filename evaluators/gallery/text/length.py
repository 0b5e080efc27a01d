import json

MIN_WORDS, MAX_WORDS = 3, 150


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    words = len(text_of(ctx.observation.output).split())
    return EvaluationResult(
        scores=[
            Score(name="length_ok", value=MIN_WORDS <= words <= MAX_WORDS),
            Score(name="words", value=words),
        ]
    )


def text_of(value) -> str:
    """A chat message's content; anything else that is not text, as JSON."""
    if isinstance(value, dict) and "role" in value:
        value = value.get("content")
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
