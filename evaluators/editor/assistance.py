"""What the code editor asks the server while a person types. None of it saves the evaluator."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial, wraps

from django.core.exceptions import ValidationError
from django.http import HttpResponse, JsonResponse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project

from .. import sandbox
from ..kinds import Code
from ..modules.library import load_failure, module_texts
from ..modules.names import validate_module_name
from ..sandbox import Failure, Language
from ..sandbox.modules import check_module
from .forms import DraftForm
from .linting import UnformattableError, diagnose, reformat
from .members import members
from .pasting import without_header


def _libraries(language: Language) -> list[str]:
    """The editor opens on a server that cannot run code too, and its diagnostics say why that is."""
    try:
        return sandbox.importable(language)
    except sandbox.SandboxUnavailableError:
        return []


def code_editor_context(project: Project) -> dict[str, object]:
    """What the code editor shows of the libraries and the modules that can be imported, by language."""
    modules = project.modules.order_by("name").defer("source")
    return {
        "importable": {
            language.value: {
                "libraries": _libraries(language),
                "modules": [module for module in modules if module.language == language],
            }
            for language in Language
        }
    }


def with_code(view: Callable[[ProjectRequest, Code], object]) -> Callable[[ProjectRequest], HttpResponse]:
    """Give a view the unsaved code, and answer with what it returns as JSON, or with the `problem`."""

    @wraps(view)
    def wrapped(request: ProjectRequest) -> HttpResponse:
        try:
            return JsonResponse(view(request, DraftForm.posted(request).code))
        except ValidationError as error:
            return JsonResponse({"problem": " ".join(error.messages)})
        except UnformattableError as error:
            return JsonResponse({"problem": str(error)})

    return wrapped


@with_code
def assistance(request: ProjectRequest, code: Code) -> object:
    """Answer with the diagnostics, and with the entry point, which decides the header."""
    load = partial(_load_module, request.POST.get("name", "")) if "is_module" in request.POST else load_failure
    return {"entryPoint": code.entry_point, "diagnostics": [asdict(found) for found in diagnose(code, load)]}


def _load_module(name: str, code: Code) -> Failure | None:
    try:
        validate_module_name(name)
    except ValidationError:
        name = "unnamed"
    return check_module(code.language, name, module_texts(code.owner, code.language) | {name: code.source})


@with_code
def format_source(request: ProjectRequest, code: Code) -> object:
    return {"source": reformat(code)}


@with_code
def pasted(request: ProjectRequest, code: Code) -> object:
    return {"source": without_header(code.language, code.source)}


@with_code
def imports(request: ProjectRequest, code: Code) -> object:
    """Answer with what completes an import: the libraries, and each module with its members."""
    texts = module_texts(code.owner, code.language)
    modules = {name: members(code.language, text) for name, text in texts.items()}
    return {"libraries": _libraries(code.language), "modules": modules}


VIEWS = (assistance, imports, format_source, pasted)
