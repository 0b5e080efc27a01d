"""The editor's form. Its panels read it as a `DraftForm`, and saving reads it as an `EvaluatorForm`."""

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

from django import forms
from django.http import QueryDict

from evalhub.lib.text import as_text, decode, dump_json, parse_json
from evalhub.llm.models import connection_named
from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project
from evalhub.traces.filters import Entry
from evalhub.traces.filters.columns import LIST_COLUMNS
from evalhub.ui.forms import FilterField, TextField
from evalhub.ui.model_forms import ProjectModelForm

from .. import services
from ..budgets import UnpricedError
from ..contract.cases import Case, read_cases
from ..drafts import UNSAVED_NAME, Draft, validate_timeout
from ..judges import JUDGE, Judge
from ..kinds import Code, Scorer
from ..models import LANGUAGE_CHOICES, Evaluator
from ..modules.library import library_lock, pinned
from ..overriding import LostOverridesError, check_overrides
from ..parameters import Parameters
from ..sandbox import Failure, Language
from ..sandbox.program import DEFAULT_TIMEOUT_SECONDS
from .parameter_input import ParametersField, ParametersInput

_LINE_BREAK = re.compile("\r\n?")
_DIFF_KINDS = {"+": "added", "-": "removed", "@": "gap", " ": "same"}


def diff(before: str, after: str) -> list[tuple[str, str]]:
    """Return the changed lines with some around them, each after its kind."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
    return [(_DIFF_KINDS[line[0]], line) for line in lines]


def _read_judge(source: str, parameters: Parameters, project_id: int = 0) -> Judge:
    definition = given if isinstance(given := parse_json(source), dict) else {}
    return Judge.from_json(definition | {"parameters": parameters}, project_id)


def _definition(judge: Scorer) -> str:
    return dump_json({key: value for key, value in judge.to_json().items() if key != "parameters"})


class _SourceInput(forms.Textarea):
    """A judge's source is its definition as JSON. It is read in one spelling, so that only an edit is a change."""

    def value_from_datadict(self, data: QueryDict, files: object, name: str) -> str:  # type: ignore[override]
        source = data.get(name, "")
        if data.get("language") == JUDGE:
            parameters = ParametersInput().value_from_datadict(data, files, "parameters")
            with suppress(ValueError):
                return _definition(_read_judge(source, parameters)) if isinstance(parameters, dict) else source
        return source


class _CasesInput(forms.MultipleHiddenInput):
    """Each case travels as JSON text that the browser never parses, so big integers stay whole.

    Its title and its expected values have controls of their own, which are read into that text.
    """

    problem = ""
    # Its errors belong to it, since the page shows the cases.
    is_hidden = False

    def value_from_datadict(self, data: QueryDict, files: object, name: str) -> list[str]:  # type: ignore[override]
        texts = data.getlist(name)
        try:
            cases = enumerate(read_cases([parse_json(text) for text in texts]), 1)
            edited = [_retyped(case, data.get(f"title_{n}", ""), data.getlist(f"expect_{n}")) for n, case in cases]
            return _as_texts(edited)
        except ValueError as error:
            self.problem = str(error)
            return texts


class _CasesField(forms.Field):
    widget = _CasesInput

    def clean(self, value: list[str]) -> list[Case]:
        if self.widget.problem:
            raise forms.ValidationError(self.widget.problem)
        return read_cases([parse_json(text) for text in value])


def _as_texts(cases: list[Case]) -> list[str]:
    return [dump_json(case.to_json()) for case in cases]


def _retyped(case: Case, title: str, texts: list[str]) -> Case:
    """Each text takes the type of the value that it replaces. Raises ValueError."""

    def is_edited(text: str, before: object) -> bool:
        # A one-line field drops the line breaks of a value that nobody touched.
        return text != re.sub("[\r\n]", "", str(as_text(before)))

    title = title.strip() if title.strip() and is_edited(title, case.title) else case.title
    if isinstance(case.expect, str) or len(texts) != len(case.expect):
        return replace(case, title=title)
    expect = dict(case.expect)
    for (name, before), text in zip(case.expect.items(), texts, strict=True):
        if is_edited(text, before):
            try:
                expect[name] = text if isinstance(before, str) else parse_json(text)
            except ValueError:
                raise ValueError(f"The expected value of {name} must be like {dump_json(before)}.") from None
    return replace(case, title=title, expect=expect)


def initial_from(draft: Draft) -> dict[str, object]:
    program = draft.program
    return {
        "name": draft.name,
        "description": draft.description,
        "daily_budget": draft.daily_budget,
        "language": program.language.value,
        "source": _definition(program) if program.is_paid else program.source,
        "parameters": program.parameters,
        "timeout": None if program.is_paid else program.timeout if program.timeout % 1 else int(program.timeout),
        "test_cases": _as_texts(draft.cases),
        "filter": draft.sample_filter,
    }


class Refusal(NamedTuple):
    label: str
    message: object
    diff: list[tuple[str, str]] | None = None


class SourceForm(ProjectModelForm):
    """What the editors of evaluators and of modules have in common."""

    _conflicts: Collection[str] = ()

    def source_in_place_of(self, stored: str) -> str:
        """A browser spells line breaks in its own way, which is no edit."""
        source = _LINE_BREAK.sub("\n", self.cleaned_data["source"])
        return stored if source == _LINE_BREAK.sub("\n", stored) else source

    def _merge(self) -> dict[str, str]:
        conflicts = super()._merge()
        self._conflicts = list(conflicts)
        return conflicts

    def refusals(self) -> Iterator[Refusal]:
        """Yield each error. Where two people changed the source or the test cases, it is shown as a difference."""
        for name, errors in self.errors.items():
            label = str(self[name].label) if name in self.fields else ""
            if name in self._conflicts and name in ("source", "test_cases"):
                message = f"Someone else changed “{label}” while you were editing. Save again to keep yours."
                lines = diff(_as_lines(self[name].initial), _as_lines(self[name].data))
                yield Refusal("", f"{message} From theirs to yours:", lines)
            else:
                yield from (Refusal("" if name in self._conflicts else label, error) for error in errors)


class DraftForm(SourceForm):
    """The evaluator as it stands in the editor, where it may still lack a name."""

    description = TextField(1, "What it checks")
    language = forms.ChoiceField(choices=LANGUAGE_CHOICES)
    parameters = ParametersField(required=False)
    source = forms.CharField(label="Source", required=False, strip=False, widget=_SourceInput)
    timeout = forms.FloatField(label="Time limit in seconds", required=False, validators=[validate_timeout])
    test_cases = _CasesField(required=False)

    needs_name = False

    class Meta:
        model = Evaluator
        fields = ("name", "description", "daily_budget")
        widgets = {
            "name": forms.TextInput({"placeholder": "Name", "aria-label": "Name"}),
            "daily_budget": forms.NumberInput,
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].required = self.needs_name
        # The field is made here, because other apps add their columns after this module has loaded.
        self.fields["filter"] = FilterField(LIST_COLUMNS, label="Sample filter")
        if self.instance.pk:
            self.initial.update(initial_from(Draft.of(self.instance)))
        description = self.data.get("description", self.initial.get("description", ""))
        cast(ParametersInput, self.fields["parameters"].widget).description = description

    def clean_source(self) -> str:
        source = self.source_in_place_of(self.initial.get("source", ""))
        if self.cleaned_data.get("language") == JUDGE and "parameters" in self.cleaned_data:
            try:
                _read_judge(source, self.cleaned_data["parameters"])
            except ValueError as error:
                raise forms.ValidationError(str(error)) from None
        return source

    @classmethod
    def posted(cls, request: ProjectRequest) -> Self:
        """Raises ValidationError."""
        form = cls(request.POST, project=request.project)
        if not form.is_valid():
            raise forms.ValidationError(form.problems)
        return form

    @property
    def code(self) -> Code:
        data = self.cleaned_data
        if data["language"] == JUDGE:
            raise forms.ValidationError("A judge has no code.")
        timeout = data["timeout"] or DEFAULT_TIMEOUT_SECONDS
        return pinned(
            Code(Language(data["language"]), data["source"], timeout, self.project.pk, dump_json(data["parameters"]))
        )

    @property
    def judge(self) -> Judge:
        if self.cleaned_data["language"] != JUDGE:
            raise forms.ValidationError("Only a judge has a prompt.")
        return _read_judge(self.cleaned_data["source"], self.cleaned_data["parameters"], self.project.pk)

    @property
    def passed(self) -> list[str]:
        """The `Draft.trial` of each case that the page has seen pass. A judge is not asked about those again."""
        return cast(QueryDict, self.data).getlist("passed") if self.cleaned_data["language"] == JUDGE else []

    @cached_property
    def draft(self) -> Draft:
        data = self.cleaned_data
        program = self.judge if data["language"] == JUDGE else self.code
        settings = data["description"], data["test_cases"], data["filter"], data["daily_budget"]
        draft = Draft(data["name"] or UNSAVED_NAME, program, *settings, active="activate" in self.data)
        return draft.renamed_from(self.data.get("name_in_cases") or self.initial.get("name") or draft.name)


class EvaluatorForm(DraftForm):
    """It is valid once the source loads and the test cases pass, unless the person has chosen to save all the same."""

    note = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "What changed", "aria-label": "Note"})
    )

    needs_name = True
    # Why it was not saved, where the page says more than an error's text.
    failure: Failure | None = None
    failing: list[tuple[Case, str]] | None = None
    lost_overrides = ""
    has_unworkable_values = False

    def clean_filter(self) -> list[Entry]:
        """The filter of a rule, which the page has only borrowed for its samples, does not replace its own."""
        entries = self.cleaned_data["filter"]
        is_borrowed = self.instance.pk and entries == decode(self.data.get("borrowed_filter") or None)
        return self.instance.sample_filter if is_borrowed else entries

    def clean_whole(self) -> None:
        try:
            services.check_name(self.project.pk, self.cleaned_data["name"], self.instance.pk)
            before = Draft.of(Evaluator.objects.get(pk=self.instance.pk)) if self.instance.pk else None
            if before and "despite_overrides" not in self.data:
                check_overrides(self.instance, self.draft.program.parameters)
            despite_cases = "despite_cases" in self.data
            services.check_draft(self.draft, before, allow_failing_cases=despite_cases, passed=self.passed)
        except LostOverridesError as error:
            self.lost_overrides = str(error)
            self.add_error("parameters", str(error))
        except UnpricedError as error:
            self.add_error("daily_budget", error)
        except services.SourceError as error:
            self.failure = error.failure
            self.has_unworkable_values = isinstance(error, services.UnworkableValuesError)
            self.add_error("source", str(error))
        except services.FailingCasesError as error:
            self.failing = error.failing
            self.add_error("test_cases", str(error))

    def lock(self) -> None:
        with library_lock(self.project.pk):
            super().lock()


def _as_lines(value: str | list[str]) -> str:
    """Write code, a judge's definition or test cases so that they can be compared by line."""
    if isinstance(value, list):
        return "\n".join(text[:300] for text in value)
    with suppress(ValueError):
        return _read_judge(value, {}).source
    return value


def model_choices(project: Project, provider: str = "", model: str = "") -> list[tuple[str, str]]:
    """The default, every model that a connection lists, and the chosen one even if none does."""
    connections = list(project.connections.all())
    default = next((connection.default_model for connection in connections if connection.default_model), "none yet")
    values = {(one.provider, name): (one.provider, name) for one in connections for name in one.model_names}
    if provider:
        # A renamed connection is shown by its new name. The judge keeps the old one, or saving would make a version.
        values[str(connection_named(connections, provider) or provider), model] = provider, model
    return [
        ("", f"Default model ({default})"),
        *((dump_json(pair), ": ".join(shown)) for shown, pair in values.items()),
    ]
