import json
import re

# Scripts without spaces, each with the usual length of a word in characters.
UNSPACED = {
    "[\u3005-\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uff66-\uff9f]+": 1.7,  # Chinese and Japanese
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]+": 4,  # Thai, Lao, Burmese and Khmer
}


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    least, most = ctx.parameters["min_words"], ctx.parameters["max_words"]
    if least > most:
        raise ValueError(f"The parameter min_words ({least}) is above max_words ({most}).")
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    text, estimated = unescaped(ctx.reply or ""), 0
    for script, length in UNSPACED.items():
        estimated += sum(max(1, int(len(run) / length + 0.5)) for run in re.findall(script, text))
        text = re.sub(script, " ", text)
    words = estimated + sum(any(map(str.isalnum, piece)) for piece in re.split(r'[\s"—、。，]', text))
    comment = "Estimated, as the script has no spaces" if estimated else None
    return EvaluationResult(
        scores=[
            Score(name="length_ok", value=least <= words <= most),
            Score(name="words", value=words, comment=comment),
        ]
    )


def unescaped(text: str) -> str:
    """JSON writes a line break with a letter, which would stick to the next word."""
    if not re.search(r'[\[{]\s*"', text):
        return text
    return re.sub(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]', lambda escape: json.loads(f'"{escape[0]}"'), text)
