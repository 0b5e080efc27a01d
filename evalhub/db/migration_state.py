"""Makes migrating several times faster.

After each operation, Django builds anew the classes of all models that are linked to the changed one in any direction.
Here every model is linked to every other through its project. Only those that refer to the changed model hold its
outdated class, so only they need to be built anew.
"""

from django.db.migrations.state import ProjectState
from django.db.models import ForeignObjectRel

ModelKey = tuple[str, str]


def rebuild_only_dependents(**_: object) -> None:
    ProjectState._find_reload_model = _with_dependents  # type: ignore[attr-defined]


def _with_dependents(state: ProjectState, app_label: str, model_name: str, delay: bool = False) -> set[ModelKey]:
    found = {(app_label, model_name)}
    changed = state.apps.all_models[app_label].get(model_name)
    unvisited = [changed] if changed else []
    while unvisited:
        model = unvisited.pop()
        fields = model._meta.get_fields(include_hidden=True)
        referring = [field.field.model for field in fields if isinstance(field, ForeignObjectRel)]
        for other in (*referring, *model.__subclasses__()):
            if (key := (other._meta.app_label, str(other._meta.model_name))) not in found:
                found.add(key)
                unvisited.append(other)
    return found
