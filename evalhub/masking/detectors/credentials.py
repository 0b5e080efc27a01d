import re
from collections.abc import Iterator

from .reading import Finding

# What stands between a name and its value, in a setting or in a sentence.
IS = r"""(?i:["'*`]{0,3} ?(?:[:=]|(?:is|ist|lautet|es|est)\b ?:?|(?:[はが是为는은é—]|هي):?)[\s"'*`]{0,6})"""
CREDENTIAL_NAME = (
    r"(?i:(?:api|access|secret|account)[ _-]?key|secret|(?:access|auth|api|refresh)[ _-]?token"
    r"|api ?(?:キー|密钥|키)|clave(?: de)? api|clé (?:d')?api|api-schlüssel)"
)
# With re.ASCII, only ASCII letters match in either case.
PASSWORD_WORD = (
    r"(?i:passw(?:or[dt]|d)|passphrase|kennwort|wachtwoord|contrase[ñÑ]a|mot de passe|(?:\b|_)senha|(?-i:Senha)"
    r"|has[łŁ]o|l[öÖ]senord|[şŞ]ifre|kata sandi|mật khẩu|[пП]ароль|ПАРОЛЬ|كلمة (?:ال)?(?:مرور|سر)|סיסמה|पासवर्ड|รหัสผ่าน"
    r"|パスワード|密[码碼]|비밀번호)"
)
PASSWORD_NAME = rf"(?:{PASSWORD_WORD}|(?i:[_-](?:pass|pwd)))"
# Quotes say where a password ends, so it may be of any make.
QUOTED_PASSWORD = rf"""{PASSWORD_WORD}["']? ?[:=] ?(["'])((?:(?!\1).){{4,200}})\1(?!\w)"""
# A template's variable, a type, a flag, or a form's caption or complaint.
NO_PASSWORD = (
    rf"(?i)^(?:<.*>|\[.*\]|\{{.*\}}|\$\{{.*\}}|%\(.*|(?-i:\$[A-Z_]+)|\W+|true|false|null|none|string|text|secret)$"
    rf"|(?<![a-z\d]){PASSWORD_WORD}(?![a-z\d])|\b(?:required|invalid|incorrect|must|too short)\b|^ [+.%] "
)
COOKIE = r"""[\w.-]{1,60}=[^\s;"'`]*"""
# Where a pattern has a group, that is the secret, and the rest only says so.
PATTERNS = {
    # After the prefix comes something random, and not just words with hyphens.
    "API key": r"\b(?:sk[-_]|rk_live_|whsec_|gsk_|lsv2_)"
    r"(?=[\w-]{0,40}?(?:[a-z\d]{16}|[a-f\d]{8}-|[A-Z]))[\w-]{20,}"
    r"|\b(?:hf_|npm_|xai-|pplx-)[A-Za-z0-9]{30,}|\bAIza[\w-]{35}|\bSG\.[\w-]{22}\.[\w-]{43}",
    "AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "GitHub token": r"\bgh[pousr]_\w{36,}|\bgithub_pat_\w{22,}",
    "GitLab token": r"\bglpat-[\w-]{20,}",
    "Slack token": r"\b(?:xox[abeprs]|xapp)-[\w-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "JSON web token": r"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",
    "private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:[^-]|-(?!----))*+-----END [A-Z ]{0,40}-----|(?:\s*+[A-Za-z\d+/=]{16,})*+)",
    "password in a URL": r'://[^/\s:@"]*:([^/\s@"?]+)@',
    # Of any make: a long value with digits and letters, after a name that says what it is.
    "named credential": rf"(?:{CREDENTIAL_NAME}{IS}|(?i:\bbearer |authorization{IS}basic ))"
    r"(?=[\w/+-]{0,40}\d)(?=[\w/+-]{0,40}[A-Za-z])(?![A-Za-z_]{1,60}\d(?![\w/+-]))([\w/+-]{16,}(?:\.[\w/+-]+)*+=*)",
    "cookie": rf"(?i:cookies?){IS}(?=[^\n\"']{{0,400}}?=(?=[\w%.:+/-]{{0,40}}\d)[\w%.:+/-]{{16}})"
    rf"({COOKIE}(?:; ?{COOKIE})*+)",
    # Shorter, and with any symbol. A word with one digit at its end, or a call, is more likely code.
    "password": rf"{PASSWORD_NAME}{IS}(?!\$)(?=[\w!@#$%^&*+/-]{{0,40}}\d)(?=[\w!@#$%^&*+/-]{{0,40}}[A-Za-z])"
    r"(?![A-Za-z_]{1,60}\d(?![\w!@#$%^&*+/-])|/|\d+-[a-z]+\b)"
    r"([\w!@#$%^&*+/-]{8,200})(?![\w(\[]|\.\w)",
}
# What stands in for a secret in instructions.
PLACEHOLDER = (
    r"(?i)your[_-]|\*\*\*|x{6}|redacted|placeholder|change_?me|:(?:[<{\[]|\$\{|(?-i:\$[A-Z_]+@))"
    r"|:(?:my|your|db)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|x+|\.+)@"
)


def find_secrets(text: str) -> Iterator[Finding]:
    for kind, pattern in PATTERNS.items():
        # With re.ASCII, \b also holds next to Japanese or Chinese.
        for found in re.finditer(pattern, text, re.ASCII):
            if kind == "private key" or not re.search(PLACEHOLDER, found[0]):
                yield Finding(kind, *found.span(found.lastindex or 0))
    for found in re.finditer(QUOTED_PASSWORD, text):
        if is_password(found[2]):
            yield Finding("password", *found.span(2))


def is_password(value: str) -> bool:
    """For the whole value of a setting or a key that is named as a password."""
    return 4 <= len(value) <= 200 and not re.search(PLACEHOLDER, value) and not re.search(NO_PASSWORD, value)
