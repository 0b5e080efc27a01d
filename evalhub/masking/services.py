from secrets import token_hex

from evalhub.lib.secrets import seal
from evalhub.projects import audit
from evalhub.projects.models import Project

from .models import Masking


def masking_of(project: Project) -> Masking:
    """The project's setting, or an unsaved one that masks nothing."""
    return Masking.objects.filter(project=project).first() or Masking(project=project, secrets=seal(token_hex(32)))


def save_masking(masking: Masking) -> None:
    """The audit log only counts the patterns, since one may spell out what it is to hide."""
    chosen = {name: getattr(masking, name) for name in ("kinds", "patterns", "phone_regions", "covers_datasets")}
    # Of two first saves, the earlier one's key stays.
    Masking.objects.update_or_create(
        project_id=masking.project_id, defaults=chosen, create_defaults=chosen | {"secrets": masking.secrets}
    )
    masked = [*masking.kinds, *([f"own patterns ({len(masking.patterns)})"] if masking.patterns else [])]
    datasets = "dataset items too" if masking.covers_datasets else "not in dataset items"
    audit.record(
        masking.project_id, f"Set masking to: {', '.join(masked)}; {datasets}" if masked else "Switched masking off"
    )


def lasting_key(project: Project) -> str:
    """The sealed key of the project's pseudonyms, which is stored if the project has none yet."""
    return Masking.objects.get_or_create(project=project, defaults={"secrets": lambda: seal(token_hex(32))})[0].secrets
