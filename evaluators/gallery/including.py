"""Some templates share their detectors with masking. Evaluators cannot import evalhub, so each gets a copy of them."""

import re
from importlib.resources import files

from evalhub.masking import detectors

_DETECTOR_IMPORT = re.compile(rf"^from (?:{re.escape(detectors.__name__)})?\.(\w+) import .*\n", re.MULTILINE)
_IMPORT = re.compile(r"^(?:from \S+ )?import .*\n", re.MULTILINE)


def with_detectors(source: str) -> str:
    """The source, followed by the text of the detectors that it imports, so that it stands alone."""
    if not (names := list(dict.fromkeys(_DETECTOR_IMPORT.findall(source)))):
        return source
    texts = [source]
    for name in names:
        texts.append(files(detectors).joinpath(f"{name}.py").read_text("utf-8"))
        names.extend(sorted(set(_DETECTOR_IMPORT.findall(texts[-1])) - set(names)))
    # A module's annotations need the names of those that it imports, which were found after it.
    texts = [_DETECTOR_IMPORT.sub("", text) for text in [source, *reversed(texts[1:])]]
    imports = sorted(
        {line for text in texts for line in _IMPORT.findall(text)}, key=lambda line: (line[0] == "f", line)
    )
    return "".join(imports) + "\n\n" + "\n\n\n".join(_IMPORT.sub("", text).strip() for text in texts) + "\n"
