import json
import re


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    try:
        # With re.ASCII, \b also holds next to Japanese or Chinese. Without it, \w and \d match in every script.
        pattern = re.compile(ctx.parameters["pattern"], re.ASCII)
    except (re.error, ValueError, OverflowError) as error:
        raise ValueError(f"The parameter pattern is no valid regular expression: {error}.") from None
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    found = pattern.search(unescaped(ctx.reply or ""))
    comment = f"Found {found[0][:200]}" if found else None
    return EvaluationResult(scores=[Score(name="matches_pattern", value=bool(found), comment=comment)])


def unescaped(text: str) -> str:
    """JSON writes a line break with a letter, which would stick to the next word."""
    if not re.search(r'[\[{]\s*"', text):
        return text
    return re.sub(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]', lambda escape: json.loads(f'"{escape[0]}"'), text)
