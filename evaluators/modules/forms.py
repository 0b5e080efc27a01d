"""The form of a module's editor."""

import hashlib
from collections.abc import Iterator
from typing import Any

from django import forms

from ..editor.forms import Refusal, SourceForm
from ..models import Module
from ..sandbox import Failure, Language
from ..services import SourceError
from .library import library_lock
from .services import Plan, plan_save


class ModuleForm(SourceForm):
    """A change to a module that is in use is valid once the person has seen what it does, and has decided."""

    source = forms.CharField(required=False, strip=False, widget=forms.Textarea)

    plan: Plan
    failure: Failure | None = None
    awaits_decision = False

    class Meta:
        model = Module
        fields = ("name", "language", "source")
        widgets = {"name": forms.TextInput({"placeholder": "Name", "aria-label": "Name"})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["language"].disabled = self.instance.pk is not None
        self.initial["language"] = self.initial.get("language") or Language.PYTHON.value

    def clean_source(self) -> str:
        return self.source_in_place_of(self.instance.source)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.instance.source.encode()).hexdigest()

    @property
    def decision(self) -> str:
        """It is "move", "force" or "despite_cases", and only holds for the text that was shown with the question."""
        return self.data.get("decision", "") if self.data.get("reviewed") == self.digest else ""

    def clean_whole(self) -> None:
        try:
            self.plan = plan = plan_save(self.instance, allow_failing_cases=self.decision == "despite_cases")
        except SourceError as error:
            self.failure = error.failure
            raise forms.ValidationError({"source": str(error)}) from None
        needs_decision = bool(plan.problems or (plan.moves and not self.decision))
        self.awaits_decision = plan.is_change and needs_decision and self.decision != "force"
        if self.awaits_decision:
            raise forms.ValidationError("See what this does to its dependents.")

    def lock(self) -> None:
        with library_lock(self.project.pk):
            super().lock()
            self.instance.validate_constraints()

    def refusals(self) -> Iterator[Refusal]:
        return iter(()) if self.awaits_decision else super().refusals()
