import json
import re
import unicodedata

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, and Korean joins particles to its words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    if ctx.reply is None:
        return EvaluationResult(scores=[], skipped="There is no output.")
    text = f" {folded(unescaped(ctx.reply))} "
    found = [word for word in ctx.parameters["forbidden_words"] if uses(text, folded(word).strip())]
    comment = f"Found: {', '.join(found)}" if found else None
    return EvaluationResult(scores=[Score(name="no_forbidden_words", value=not found, comment=comment)])


def uses(text: str, word: str) -> bool:
    if not word or word not in text:
        return False
    neighbours = re.findall(f"(.)(?={re.escape(word)}(.))", text)
    return any(not is_one_word(before + word[0]) and not is_one_word(word[-1] + after) for before, after in neighbours)


def is_one_word(pair: str) -> bool:
    return all(unicodedata.category(char)[0] in "LMN" for char in pair) and not re.search(f"[{UNSPACED}]", pair)


def folded(text: str) -> str:
    """One letter case, one width, and one kind of space, hyphen and apostrophe."""
    text = unicodedata.normalize("NFKC", re.sub("[\u00ad\u200b\u2060]", "", text)).lower().upper()
    return re.sub(r"\s+", " ", re.sub("[\u2010-\u2013\u2212]", "-", text)).replace("’", "'")


def unescaped(text: str) -> str:
    """JSON writes a line break with a letter, which would stick to the next word."""
    if not re.search(r'[\[{]\s*"', text):
        return text
    return re.sub(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]', lambda escape: json.loads(f'"{escape[0]}"'), text)
