"""Shared modules as files: `lib/NAME.py` and `lib/NAME.ts`."""

from pathlib import Path

from django.core.exceptions import ValidationError

from ..modules.names import validate_module_name
from ..sandbox import Language
from .formats import FolderError
from .sources import LANGUAGES, is_source, read_source, write_source

MODULES_FOLDER = "lib"

# For each language, the text of each module by its name.
Library = dict[Language, dict[str, str]]


def read_modules(folder: Path, *, keep_lines: bool = False) -> Library:
    """With `keep_lines`, errors have the line numbers of the files."""
    library: Library = {language: {} for language in Language}
    for path in sorted((folder / MODULES_FOLDER).glob("*/**/*")):
        inner = path.relative_to(folder)
        if is_source(path) and not any(part.startswith((".", "__")) or part == "node_modules" for part in inner.parts):
            raise FolderError(f"{inner.as_posix()}: A module cannot be in a subfolder. Move it into {MODULES_FOLDER}/.")
    for path in sorted((folder / MODULES_FOLDER).glob("*")):
        if not is_source(path) or path.name.startswith("__"):
            continue
        texts = library[LANGUAGES[path.suffix.lower()]]
        try:
            validate_module_name(path.stem)
            if path.stem.lower() in map(str.lower, texts):
                raise ValidationError("Two modules' names must differ in more than letter case.")
        except ValidationError as error:
            raise FolderError(f"{MODULES_FOLDER}/{path.name}: {error.messages[0]}") from None
        texts[path.stem] = read_source(path, keep_lines=keep_lines)
    return library


def write_module(folder: Path, file_name: str, source: str | None) -> None:
    """Remove the file if there is no source."""
    path = folder / MODULES_FOLDER / file_name
    if source is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(exist_ok=True)
        write_source(path, source)
