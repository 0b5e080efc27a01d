from django import forms

from evalhub.lib.patterns import occurs, validate_pattern
from evalhub.ui.forms import LinesField
from evalhub.ui.model_forms import ProjectModelForm

from .models import Kind, Masking
from .trial import check_speed

MAX_PATTERNS = 20


class RegionsField(forms.CharField):
    def prepare_value(self, value: object) -> object:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: object) -> list[str]:
        from phonenumbers import SUPPORTED_REGIONS

        regions = list(dict.fromkeys(super().clean(value).upper().replace(",", " ").split()))
        if unknown := set(regions) - SUPPORTED_REGIONS:
            raise forms.ValidationError(f"Give codes of countries, such as GB. {min(unknown)} is none.")
        return regions


class MaskingForm(ProjectModelForm):
    kinds = forms.MultipleChoiceField(
        label="What to mask", choices=Kind.choices, required=False, widget=forms.CheckboxSelectMultiple
    )
    patterns = LinesField(
        label="Your own patterns",
        required=False,
        placeholder=r"CUST-\d{6}",
        help_text="One regular expression per line, in RE2's syntax. Start it with (?i) to ignore case.",
    )
    phone_regions = RegionsField(
        label="Countries of phone numbers",
        required=False,
        max_length=120,
        help_text="Where a number without a country code or a label may be from.",
    )
    covers_datasets = forms.BooleanField(
        label="Also mask dataset items",
        required=False,
        help_text="Untick this if your datasets hold invented addresses and numbers that experiments need whole.",
    )

    class Meta:
        model = Masking
        fields = ("kinds", "patterns", "phone_regions", "covers_datasets")

    def clean_patterns(self) -> list[str]:
        patterns: list[str] = self.cleaned_data["patterns"]
        if len(patterns) > MAX_PATTERNS:
            raise forms.ValidationError(f"There may be {MAX_PATTERNS} patterns. Join some with |.")
        for pattern in patterns:
            try:
                validate_pattern(pattern)
                check_speed(pattern)
            except forms.ValidationError as error:
                raise forms.ValidationError(f"{pattern}: {error.message}") from None
            if occurs(pattern, ""):
                raise forms.ValidationError(f"{pattern}: This also matches where there is no text at all.")
        return patterns

    def clean_whole(self) -> None:
        """Django would take a list that was emptied for one that was left out."""
        for name in self.fields:
            setattr(self.instance, name, self.cleaned_data[name])
