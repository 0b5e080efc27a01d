import json
import re
import unicodedata


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    text = folded(unescaped(ctx.reply or ""))
    missing = [phrase for phrase in ctx.parameters["required_phrases"] if not mentions(text, folded(phrase))]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="contains", value=not missing, comment=comment)])


def mentions(text: str, phrase: str) -> bool:
    """A phrase may be part of a longer word, but "5 days" is not in "15 days"."""
    before = r"(?<!\d)(?<!\d[.,])" if phrase[:1].isdecimal() else ""
    after = r"(?![.,]?\d)" if phrase[-1:].isdecimal() else ""
    return bool(re.search(before + re.escape(phrase) + after, text))


def folded(text: str) -> str:
    """One letter case, one width, and one kind of space, hyphen and apostrophe. No Markdown emphasis."""
    text = re.sub(r"(?<![*\d])\*+|\*\*+|\*(?!\d)|`|~~|(?<!\w)_+|(?<!_)_+(?!\w)", "", text)
    text = unicodedata.normalize("NFKC", re.sub("[\u00ad\u200b\u2060]", "", text)).lower().upper()
    return re.sub(r"\s+", " ", re.sub("[\u2010-\u2013\u2212]", "-", text)).replace("’", "'")


def unescaped(text: str) -> str:
    """JSON writes a line break with a letter, which would stick to the next word."""
    if not re.search(r'[\[{]\s*"', text):
        return text
    return re.sub(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]', lambda escape: json.loads(f'"{escape[0]}"'), text)
