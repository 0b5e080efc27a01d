"""What a shared module may be called. It needs no database, as `evalhub check` has none."""

import keyword
import re

from django.core.exceptions import ValidationError

MAX_MODULE_NAME_LENGTH = 64

_IDENTIFIER = re.compile(r"(?!__)[A-Za-z_][A-Za-z0-9_]*")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def validate_module_name(name: str) -> None:
    """A name stands in import statements, and is a file's name on every system."""
    if not _IDENTIFIER.fullmatch(name) or len(name) > MAX_MODULE_NAME_LENGTH:
        raise ValidationError(
            f"A module's name has up to {MAX_MODULE_NAME_LENGTH} letters from A to Z, digits and underscores, "
            "and begins with neither a digit nor two underscores. Leave out .py and .ts."
        )
    if keyword.iskeyword(name):
        raise ValidationError(f"“{name}” is a keyword, so it could not be imported.")
    if _WINDOWS_DEVICE.fullmatch(name):
        raise ValidationError(f"Windows cannot have a file named “{name}”.")
