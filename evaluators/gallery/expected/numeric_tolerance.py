import math
import re
import unicodedata
from functools import partial

SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "lakh": 1e5, "crore": 1e7}
SCALES |= {"百": 100, "千": 1e3, "천": 1e3, "万": 1e4, "萬": 1e4, "만": 1e4, "億": 1e8, "亿": 1e8, "억": 1e8}
SCALES |= {"兆": 1e12, "조": 1e12, "백": 100}
SCALES |= {"tausend": 1e3, "mille": 1e3, "mil": 1e3, "mio": 1e6, "mrd": 1e9, "bn": 1e9}
SCALES |= dict.fromkeys(["millions", "millionen", "millón", "millones", "milhão", "milhões", "milione", "milioni"], 1e6)
SCALES |= dict.fromkeys(["milliard", "milliards", "milliarde", "milliarden"], 1e9)
SCALES |= dict.fromkeys(["billionen", "billón", "billones"], 1e12)
NAMES = "|".join(sorted(SCALES, key=len, reverse=True))
SCALE = f"(?:{NAMES})(?![a-z米克瓦큼字节赫])"
# In an amount of money any of these letters is a scale. Elsewhere only 12k and 3M are: 5m is a length.
LETTERS = {"k": "thousand", "m": "million", "b": "billion", "t": "trillion"}
SHORT = r"([$€£¥₩₹] ?\d[\d.,]{0,20} ?(?=[kKmMbBT])|\d(?=[kKM]|B ?[$€£]|m ?[$€£]))([a-zA-Z])(?![a-zA-Z\d])"
# A footnote after the text, as in "42 [1]" or "42.[^2]". In "It is [42]" it is the answer.
FOOTNOTE = r"\[\^?\d{1,3}(?:[,-] ?\d{1,3}){0,9}\](?:\([^()\s]{1,300}\))?|【[^【】]{1,40}】"
NUMBER = rf"""(?ix)
    (?P<minus> (?<![a-z\d)%])- [$€£¥₩₹]? )? (?<![a-z\d^])
    (?: (?P<whole> \d{{1,9}} \s )? (?P<above> \d{{1,9}} ) \s?/\s? (?P<below> \d{{1,9}} ) (?![.,/]?\d)
      | (?P<digits> \d{{4}}-\d\d-\d\d | \d{{1,3}} (?: [ '’，]\d{{3}}(?!\d) )+ (?:[.,]\d+)? | \d+ (?:[.,/:]\d+)*
                  | (?<![\w.])\.\d+ ) )
    (?: (?: e | \s?(?:[x×*·]|\\times)\s?10\^ ) \{{? (?P<tens> [-+]?\d+ ) \}}? | \^ \{{? (?P<power> -?\d+ ) \}}? )?
    (?P<scale> (?: \s?{SCALE} )* ) (?P<percent> \s?% )?
"""


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    relative, absolute = ctx.parameters["relative_tolerance"], ctx.parameters["absolute_tolerance"]
    if min(relative, absolute) < 0:
        raise ValueError("The parameters relative_tolerance and absolute_tolerance must not be negative.")
    is_close = partial(math.isclose, rel_tol=relative, abs_tol=absolute)
    # Decides 1,234 and 1.234. Other numbers show by themselves which mark is which: 3,5 or 1.234,56.
    if (mark := ctx.parameters["decimal_mark"].strip()) not in (".", ","):
        raise ValueError("The parameter decimal_mark must be a point or a comma.")
    if ctx.experiment is None or ctx.experiment.expected_reply is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    if not ctx.reply and ctx.observation.tool_calls:
        return EvaluationResult(scores=[], skipped="This step only calls tools.")
    expected, expects_percent = last_number(ctx.experiment.expected_reply, mark)
    if expected is None:
        return EvaluationResult(scores=[], skipped="The expected output has no number.")
    output, is_percent = last_number(ctx.reply or "", mark)
    if output is None:
        return EvaluationResult(scores=[Score(name="within_tolerance", value=False, comment="No number")])
    # 50% is right for 50 and for 0.5.
    close = is_close(output, expected) or is_close(output * 100 ** (expects_percent - is_percent), expected)
    if not close and is_close(output * 1000, expected) and is_close(last_number(ctx.reply, ",")[0], expected):
        return EvaluationResult(scores=[], skipped="The point may separate thousands. If so, change decimal_mark.")
    return EvaluationResult(scores=[Score(name="within_tolerance", value=close, comment=f"{output} for {expected}")])


def last_number(text: str, mark: str) -> tuple[float | None, bool]:
    """The number, and whether it is a percentage. Dates, times and versions are no numbers."""
    text = re.sub("[⁻²³¹⁰⁴-⁹]+", r"^\g<0>", re.sub("[¼-¾⅐-⅞]", r" \g<0>", text))
    text = re.sub("[^，]+", lambda run: unicodedata.normalize("NFKC", run[0]), text).replace("{,}", ",")
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", re.sub(r"\\[nr]| {2,}", "\n", text))
    text = text.translate(str.maketrans("\u2010\u2012\u2013\u2212\u2044\u066b\u066c", "----/.,"))
    text = re.sub(r"(?i)(minus|negative|マイナス|[负負]|마이너스) ?(?=\d)", " -", re.sub("USD|EUR|GBP|JPY", "", text))
    text = re.sub(SHORT, lambda short: f"{short[1].rstrip()} {LETTERS[short[2].lower()]}", text)
    if re.search(r"\d", without_notes := re.sub(FOOTNOTE, " ", text)):
        text = without_notes
    total, is_percent, start = None, False, 0
    for found in reversed(list(re.finditer(NUMBER, text))):
        # 1万2000 is one number.
        is_continued = not found["scale"].isascii() and text[found.end() : start] in ("", " ")
        if total is not None and not is_continued:
            break
        if (value := value_of(found, mark)) is not None:
            total = (value + (total or 0)) * (-1 if found["minus"] else 1)
            is_percent, start = bool(found["percent"]), found.start()
    return total, is_percent


def value_of(found: re.Match, mark: str) -> float | None:
    try:
        if found["digits"]:
            value = float(f"{plain(found['digits'], mark)}e{found['tens'] or 0}")
        else:
            value = int(found["whole"] or 0) + int(found["above"]) / int(found["below"])
        scale = math.prod(SCALES[name] for name in re.findall(NAMES, found["scale"].casefold()))
        return value ** int(found["power"] or 1) * scale
    except (ValueError, ArithmeticError):
        return None


def plain(digits: str, mark: str) -> str:
    """Without the marks between thousands, and with a decimal point."""
    for between, point in (".,", ",.") if mark == "," else (",.", ".,"):
        group = re.escape(between)
        if re.fullmatch(rf"(?!0)\d{{1,3}}({group}\d\d)*({group}\d{{3}})+({re.escape(point)}\d+)?", digits):
            return digits.replace(between, "").replace(point, ".")
        if re.fullmatch(rf"\d*{re.escape(point)}\d+", digits):
            return digits.replace(point, ".")
    # Of a list such as 1,2,3 the last one counts.
    return digits.split(",")[-1] if digits.count(",") > 1 else re.sub("[ '’，]", "", digits).replace(",", ".")
