import re
from collections.abc import Callable, Iterator, Sequence

from phonenumbers import Leniency, PhoneNumberMatcher
from stdnum import iban, luhn

from .reading import Finding

# What the words before a number say that it is.
PHONE_LABEL = (
    r"(?i)(?:phone|\b(?:tel\b|tél|tel[eé]f|cell|mobil|fax|whatsapp|ll[aá]m|m[oó]vil|appelez|handy|ruf)"
    r"|\b(?:telefo|bel\b|ring\b|ligue|chiam|celular|gsm|тел\b|телефон|(?:по)?звон|моб\b)"
    r"|τηλ|โทร|هاتف|جوال|موبايل|اتصل|טלפון|điện thoại"
    r"|\b(?:my|your|his|her|their|our|mi|su|mon|son|meine|ihre) n[uú]m(?:ber|[eé]ro|mer)"
    r"|\b(?:мой|ваш|наш|его|е[её]) номер"
    r"|電話|携帯|連絡|电话|手机|手機|联系|拨打|致电|전화|연락|휴대|फ़?ोन)\D{0,24}$"
    r"|\b(?:call|text|dial|reach|contact)(?:\D{0,20}\b(?:at|on|us|me|her|him|them))?\W{1,6}$"
)
NEXT_TO_LABEL = r"(?i)(?:\bphone|tel[eé]?f?|telefon[eo]?|телефон|номер|\bbel|mobile?|電話|电话|전화)\W{0,5}$"
# A chat link holds a number with its country code, but without the plus.
CHAT_LINK = r"(?i)(?:wa\.me/|whatsapp\S{0,12}send/?\?phone=)$"
# Seconds or milliseconds since 1970, after a word that announces a time.
UNIX_TIME = r"(?i)\b(?:at|on|since|until|before|after|time|date)\W{1,4}1[4-9]\d{8}(?:\d{3})?$"
# A label after the number.
PHONE_AFTER = r"(?i) (?:is|ist|es|est) [^\d.,;\n]{0,30}(?:phone|mobile|cell|tel[eé]fon)| ?\((?:phone|mobile|cell)"
OTHER_LABEL = (
    r"(?i)(?:(?<![a-z])(?:order|invoice|tracking|ticket|ref|reference|serial|sku|part|model|isbn|id|version|build|case"
    r"|timestamp|(?<=_)at|booking|confirmation|pedido|factura|commande|facture|bestell|bestellung|rechnungs?"
    r"|lottery|lotto|draw|winning|scores|sequence)"
    r"|注文|追跡|型番|订单|单号|주문|송장)"
    r"""(?:[ _:#=*`"'(]|numbers?|nummer|n[or]\.?|id|code|is|ist|es|est|番号|编号|号|번호|[はが是为는은]){0,8}$"""
)
# Dates, times, IP addresses, UUIDs, decimals, amounts and ZIP+4 codes.
LOOK_ALIKES = r"""(?aix) (?=[-+\da-f$€£¥₩₹]) (?:
    (?<![\w.+-]) (?: (?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d | [0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d | \d\d?(?::\d\d)+
      | \d{1,3}(?:\.\d{1,3}){3} | [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12} | (?<![\d)]\ )\d{5}-\d{4}
      | [-+]?\d+\.\d+ ) (?![-.]?\d)
    | [$€£¥₩₹]\ ?\+?\d[\d.,]* | (?<![\w.,+-]) \+?\d{1,3}(?:[ .,]?\d{3}){1,5} \ ?(?:[$€£%円元원]|EUR\b|USD\b) )
"""
# What stands before the @ of a login to a host.
LOGIN = r"""(?aix)
    ://[^/\s@"?\#]+@ | (?<![\w.+-])git@
    | \b(?:ssh|scp|sftp|rsync|mosh|ssh-copy-id) (?:\ -\w{1,9} (?:\ [^\s@]{1,80})? | \ [^\s@]{0,40}[./][^\s@]{0,40}){0,5}
      \ [\w.-]{1,64}@
"""
# After a letter of another script, the @ may start a mention, so the domain must have a usual ending.
DOMAIN = (
    r"(?i)@(?!\dx\.)(?:(?<=[a-z0-9_À-ӿ+-]@)(?:[\w-]{1,63}\.){1,8}(?:[a-z]{2,24}|[а-я]{2,24})"
    r"|(?<=[\w\u0900-\u0eff]@)(?:[\w-]{1,63}\.){1,8}(?:(?:com|net|org|edu|gov|[a-z]{2})(?![a-z])|中国|公司|한국|भारत))"
)
# In code, the @ multiplies matrices. No domain ends like these.
MATRIX = (
    r"@(?:self|np|torch)\.(?:\w+\.)*\w*[a-z]{4}$|\.(?:weights?|bias|shape|transpose|reshape|view|values|grad|mean|sum"
    r"|conj|float|numpy|detach|(?:un)?squeeze|flatten|permute|inverse)$"
)
# It is read backwards from the @.
MAILBOX = r"(?i)[a-z0-9_À-ӿ.+-]*[a-z0-9À-ӿ](?:['’][od]\b)?|[\w\u0900-\u0eff.+-]{1,64}"
# A number that touches letters is part of a code, unless they are its label.
NUMBER = r"""(?ix) (?=[\d+(])
    (?: (?<![a-z\d+])(?<![a-z\d][-_]) | (?<=tel|fax) | (?<=phone) | (?<=tel[-_]|fax[-_]) | (?<=phone[-_]) )
    (?:\+\ ?|\(\+?)? \d (?:[ ()./-]{0,3}\d){6,30} (?= x\d{1,5}\b | (?![-_]?[a-z\d]) )
"""
NORTH_AMERICAN = r"(?<![\d-])(?:1-)?(?:\(\d{3}\) ?\d{3}[-. ]|\d{3}([-.])\d{3}\1)\d{4}(?!-?\d)"
# Without a label or a country code, only a number that is grouped like a phone number is looked up.
GROUPED = (
    r"0\d{1,4}[ (./-]|\(\d\d|(0[1789]\d{9}|1\d\d[ -]\d{4}[ -]\d{4}|\d{3} \d{3} \d{4}|\d{5} \d{5}|\d{3}( \d\d){3})$"
)
CARD = r"""(?ax) (?=\d) (?<![^\W_])
    (?= ( \d{13,19} | \d{4} ([\s.+-]{1,3}) (?: \d{4}[\s.+-]{1,3}\d{4}\2\d{4} | \d{6}\2\d{4,5} ) )
        ( \2\d{3} )? (?![^\W_]) )
"""
# After two groups of four digits, or the first of a USPS tracking number, more groups belong to the same number.
LONG_NUMBER_BEFORE = r"(?a)\b(?:\d{4}[ +-]\d{4}|9[1-5]\d\d)[ +-]$"
QUERY_VALUE = r"([?&][\w.-]{1,40}=\+?)([A-Z\d()-]++(?:\+[A-Z\d()-]++)++)"
IBAN = r"(?ai)\b(?=([a-z]{2}\d\d(?:[ -]?[a-z\d]){11,31}))"
ISSUED = r"4\d{12}|[46]\d{15}(\d{3})?|(5[0-8]|2[2-7]|35)\d{14}|3[47]\d{13}|3[0689]\d{12}"


Places = list[tuple[int, int]]


def find_addresses(text: str) -> Iterator[Finding]:
    may_log_in = any(word in text for word in ("://", "git@", "ssh", "scp", "sftp", "rsync", "mosh"))
    logins = {login.end() - 1 for login in re.finditer(LOGIN, text)} if may_log_in else set()
    for domain in re.finditer(DOMAIN, text):
        at = domain.start()
        is_other = at in logins or re.search(MATRIX, domain[0])
        if not is_other and (mailbox := re.match(MAILBOX, text[max(at - 200, 0) : at][::-1])):
            yield Finding("email", at - mailbox.end(), domain.end())


def find_numbers(text: str, look_up: Callable[[str, int], Places]) -> Iterator[Finding]:
    """`look_up` gets each doubtful number with a leniency, and says where it holds phone numbers."""
    # Only what stands near digits is read.
    for digits in re.finditer(r"\d(?:\D{0,200}+\d)++", text):
        if len(digits[0]) >= 7:
            lead = max(digits.start() - 100, 0)
            for kind, start, end in numbers_in(text[lead : digits.end() + 100], look_up):
                yield Finding(kind, lead + start, lead + end)


def numbers_in(text: str, look_up: Callable[[str, int], Places]) -> Iterator[Finding]:
    # In an address's query, a plus is a space.
    text = re.sub(QUERY_VALUE, lambda found: found[1] + found[2].replace("+", " "), text)
    text = re.sub(LOOK_ALIKES, lambda found: "~" * len(found[0]), text)
    yield from cards_in(text)
    for found in re.finditer(IBAN, text):
        # Other words may follow it, and look like more of its groups.
        for end in [group.end() for group in re.finditer(r"\w+", found[1]) if group.end() >= 15]:
            if iban.is_valid(found[1][:end], check_country=False):
                yield Finding("iban", found.start(), found.start() + end)
    for found in re.finditer(NUMBER, text):
        (start, end), number = found.span(), found[0]
        before, after = re.sub("~+", "~", text[max(start - 60, 0) : start])[-40:], text[end : end + 45]
        if is_social_security_number(before, number):
            yield Finding("ssn", start, end)
        elif places := phone_numbers_in(before, number, after, look_up):
            # What is left may be one more number.
            is_whole = count_digits(number) - sum(count_digits(number[a:b]) for a, b in places) >= 7
            for a, b in [(0, len(number))] if is_whole else places:
                is_bracketed = number[a] == "(" and ")" not in number[a:b]
                yield Finding("phone", start + a + is_bracketed, start + b)


def cards_in(text: str) -> Iterator[Finding]:
    end = 0
    for found in re.finditer(CARD, text):
        start = found.start()
        if found[2] and re.compile(LONG_NUMBER_BEFORE).search(text, max(start - 10, end), start):
            continue
        if is_card(found[1] + (found[3] or "")):
            yield Finding("card", start, end := max(found.end(1), found.end(3)))
        elif is_card(found[1]):
            yield Finding("card", start, end := found.end(1))


def phone_numbers_in(before: str, number: str, after: str, look_up: Callable[[str, int], Places]) -> Places:
    """Other digits may follow a phone number, as in "24 hours a day", so its shorter beginnings are tried too."""
    # Even groups of four are one long code.
    gaps = () if re.fullmatch(r"\d{4}(?: \d{4})+", number) else re.finditer(r"(?<=\d)[ /(]", number)
    beginnings = [number[: gap.start()] for gap in gaps]
    for candidate in [number, *(one for one in reversed(beginnings) if 9 <= count_digits(one) <= 15)]:
        if places := as_phone_numbers(before, candidate, after, look_up):
            return places
    return []


def as_phone_numbers(before: str, number: str, after: str, look_up: Callable[[str, int], Places]) -> Places:
    # Shorter numbers are valid somewhere too often to mean anything.
    is_long = count_digits(number) >= 9
    if "+" in number:
        return look_up(number, Leniency.POSSIBLE) if is_long else []
    if is_long and re.search(CHAT_LINK, before):
        return [(0, len(number))]
    if is_other_number(before, after) or re.search(UNIX_TIME, before + number):
        return []
    if places := [found.span() for found in re.finditer(NORTH_AMERICAN, number)]:
        return places
    if is_labelled_phone_number(before, number, after):
        return [(0, len(number))]
    if is_long and is_labelled(before, after):
        return look_up(number, Leniency.VALID)
    return look_up(number, Leniency.EXACT_GROUPING) if is_long and re.match(GROUPED, number) else []


def look_up_in(regions: Sequence[str], number: str, leniency: int) -> Places:
    """This is slow. A number with a country code is found for every country."""
    for region in [None] if "+" in number else regions:
        found = PhoneNumberMatcher(number, region, leniency, max_tries=6)
        if places := [(one.start, one.end) for one in found if count_digits(one.raw_string) > 8]:
            return places
    return []


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def is_labelled_phone_number(before: str, number: str, after: str) -> bool:
    """By a label and its length. That holds for any country."""
    # This may be an amount, as in "phone sales reached 120000000", unless the label stands right before it.
    is_amount = re.fullmatch(r"[1-9]\d{0,2}(?:[ .]?\d{3})+", number) and not re.search(NEXT_TO_LABEL, before)
    fits = 9 <= count_digits(number) <= 12 or re.fullmatch(r"\d{3}[ .-]\d{4}|\d\d( \d\d){3}", number)
    return bool(fits and not is_amount and is_labelled(before, after))


def is_labelled(before: str, after: str) -> bool:
    return bool(re.search(PHONE_LABEL, before) or re.match(PHONE_AFTER, after))


def is_other_number(before: str, after: str) -> bool:
    return bool(re.search(OTHER_LABEL, before)) and not re.match(PHONE_AFTER, after)


def is_social_security_number(before: str, number: str) -> bool:
    if re.search(r"(?i)(?:ssn|social security)\D{0,16}$", before):
        return bool(re.match(r"\d{3}[ -]?\d\d[ -]?\d{4}\b", number))
    is_shaped = re.search(r"(?<![\d-])(?!000|666)\d{3}-(?!00)\d\d-(?!0000)\d{4}(?![\d-])", number)
    return bool(is_shaped) and not re.search(OTHER_LABEL, before)


def is_card(number: str) -> bool:
    digits = re.sub(r"\D", "", number)
    return bool(re.fullmatch(ISSUED, digits)) and luhn.is_valid(digits)
