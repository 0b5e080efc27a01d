"""The Settings pages: the project, its members and its keys, and for administrators the users."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, reverse
from unfold.admin import ModelAdmin
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm

from evalhub.sign_on.backends import PASSWORDS_ARE_OFF
from evalhub.ui import display
from evalhub.ui.admin import Button, Context, ProjectAdmin, Question
from evalhub.ui.model_forms import ProjectModelForm
from evalhub.ui.pages import list_of, page, set_crumbs, show
from evalhub.ui.submissions import REPEAT_GOES_TO

from . import services, users
from .forms import NameForm, NewMemberForm, RoleForm, SettingsForm
from .middleware import ProjectRequest
from .models import ApiKey, AuditEntry, Membership, Project, Role

_TABS = "projects/tabs.html"


def _trail() -> list[tuple[str, str]]:
    return [("Settings", reverse("admin:project_settings"))]


def _known_as(user: User) -> str:
    """What helps to tell who someone is, when single sign-on has chosen their user name."""
    if user.last_login is None:
        return display.badge("never signed in")
    names = dict.fromkeys(name for one in user.identities.all() for name in one.unverified_names.splitlines())
    return display.clipped(f"Unverified: {', '.join(names)}") if names else "–"


def delete_project(request: ProjectRequest) -> HttpResponse:
    form = NameForm(request.POST or None)
    if form.is_valid():
        try:
            if form.cleaned_data["name"] != request.project.name:
                raise ValidationError("That is not this project's name.")
            services.delete_project(request.project)
        except ValidationError as error:
            form.add_error("name", error)
        else:
            progress = "Its keys no longer work, and a worker is now removing its data and freeing the space."
            messages.success(request, f"Deleted the project “{request.project}”. {progress}")
            return redirect("/")
    about = f"Its traces, scores, evaluators, datasets and keys go for good. To confirm, type “{request.project}”."
    return show(request, "form.html", "Delete the project", _trail(), form=form, about=about, verb="Delete the project")


def new_project(request: ProjectRequest) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied("Only an administrator can create a project.")
    form = NameForm(request.POST or None)
    if form.is_valid():
        return redirect(services.create_project(form.cleaned_data["name"], request.user))
    about = "A project has its own traces, evaluators, members and keys. Nothing is shared between projects."
    return show(request, "form.html", "New project", form=form, about=about, verb="Create project")


@admin.register(Project)
class SettingsAdmin(ProjectAdmin[Project, SettingsForm]):
    """The change page of the request's own project."""

    views = ()
    change_role = Role.OWNER
    form = SettingsForm
    fields = ("name", "retention_days")

    def get_urls(self) -> list[URLPattern]:
        return [
            page("", self.settings_view, "project_settings", post=Role.OWNER),
            page("new/", new_project, "new_project", post=Role.VIEWER),
            page("delete/", delete_project, "delete_project", get=Role.OWNER, post=Role.OWNER),
        ]

    def settings_view(self, request: ProjectRequest) -> HttpResponse:
        return self.change_view(request, str(request.project.pk), extra_context={"tabs_template": _TABS})

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Project]:
        return Project.objects.filter(pk=request.project.pk)

    def trail(self, request: ProjectRequest) -> list[tuple[str, str]]:
        return _trail()

    def get_buttons(self, request: ProjectRequest, obj: Project) -> list[Button]:
        return [
            Button("API reference", "/api/docs", role=Role.VIEWER),
            Button("Delete the project", reverse("admin:delete_project"), role=Role.OWNER),
        ]

    def save_model(self, request: ProjectRequest, obj: Project, form: SettingsForm, change: bool) -> None:
        obj.save(update_fields=["name"])
        if "retention_days" in form.changed_data:
            services.set_retention(obj, obj.retention_days)

    def response_change(self, request: ProjectRequest, obj: Project) -> HttpResponse:
        messages.success(request, "Saved the settings.")
        return redirect("admin:project_settings")


@admin.register(Membership)
class MemberAdmin(ProjectAdmin[Membership, RoleForm]):
    change_role = Role.OWNER
    delete_verb = "Remove"
    list_before_template = _TABS
    list_display = ("user", "role")
    list_filter = ("role",)
    search_fields = ("user__username", "user__identities__unverified_names")
    ordering = ("-role", "user__username")

    def get_fields(self, request: ProjectRequest, obj: Membership | None = None) -> tuple[str, ...]:
        if obj:
            return ("role",)
        return ("username", "role", "password") if settings.SIGN_ON.allows_passwords else ("username", "role")

    def get_form(
        self, request: ProjectRequest, obj: Membership | None = None, change: bool = False, **kwargs: object
    ) -> type[RoleForm]:
        return super().get_form(request, obj, change, form=RoleForm if obj else NewMemberForm, **kwargs)

    def get_list_display(self, request: ProjectRequest) -> tuple[str, ...]:
        return (*self.list_display, "source", "known_as") if settings.SIGN_ON.issuer else self.list_display

    def get_queryset(self, request: ProjectRequest) -> QuerySet[Membership]:
        members = super().get_queryset(request)
        return members.prefetch_related("user__identities") if settings.SIGN_ON.issuer else members

    def known_as(self, member: Membership) -> str:
        return _known_as(member.user)

    @admin.display(description="Given by")
    def source(self, member: Membership) -> str:
        given = {"single sign-on": member.provided_role, "an owner": member.role_by_hand}
        return ", ".join(f"{giver} ({Role(role).label.lower()})" for giver, role in given.items() if role)

    def confirm_save(self, request: ProjectRequest, obj: Membership, form: RoleForm, change: bool) -> Question | None:
        if change:
            return None
        user = form.cleaned_data["user"]
        if not user.pk and user.email and (claimants := services.users_who_claim(user.email)):
            names = ", ".join(f"“{one}”" for one in claimants)
            consequence = (
                f"{names} signed in with this address, but the provider did not verify it. If that is the person you "
                "mean, go back and enter that user name. A new account opens only to a verified address."
            )
            return Question(f"Make another account for {user.email}?", consequence, "Make another account")
        if not (present := request.project.memberships.filter(user=user.pk).first()):
            return None
        consequence = f"Their role is {Role(present.role).label.lower()}, and will be {Role(obj.role).label.lower()}."
        return Question(f"{present} is a member already. Change their role?", consequence, "Change the role")

    def save_model(self, request: ProjectRequest, obj: Membership, form: RoleForm, change: bool) -> None:
        if change and not form.changed_data:
            # Otherwise a provided role would become one that an owner gave, and outlast its group.
            return
        user = obj.user if change else form.cleaned_data["user"]
        if not user.pk:
            user.save()
        services.set_role(request.project, user, Role(obj.role))
        obj.user, obj.pk = user, request.project.memberships.get(user=user).pk

    def deletion_consequence(self, request: ProjectRequest, rows: Sequence[Membership]) -> str:
        consequence = "They can no longer open this project. Their account stays, as do their scores and comments."
        if any(member.provided_role for member in rows):
            consequence += " A role that single sign-on still gives comes back when they next sign in."
        return consequence

    def delete_model(self, request: ProjectRequest, obj: Membership) -> None:
        services.set_role(request.project, obj.user, None)

    def response_delete(self, request: ProjectRequest, obj_display: str, obj_id: int) -> HttpResponse:
        messages.success(request, f"Removed {obj_display}.")
        return redirect("admin:projects_membership_changelist" if request.project.role_of(request.user) else "/")


@admin.register(ApiKey)
class KeyAdmin(ProjectAdmin[ApiKey, ProjectModelForm]):
    views = ("add",)
    view_role = change_role = Role.OWNER
    list_before_template = _TABS
    empty_template = "projects/no_keys.html"
    list_display = ("name", "public_key", "scope", "created", "state")
    list_display_links = None
    search_fields = ("name", "public_key")
    actions = ("revoke",)
    fields = ("name", "scope")

    def get_changeform_initial_data(self, request: ProjectRequest) -> dict[str, str]:
        return {"scope": ApiKey.Scope.INGEST}

    def save_model(self, request: ProjectRequest, obj: ApiKey, form: ProjectModelForm, change: bool) -> None:
        issued = services.issue_key(request.project, obj.name, obj.scope)
        vars(obj).update(id=issued.key.pk, issued=issued)

    def response_add(self, request: ProjectRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        """The secret is in this answer alone. A redirect would have to keep it somewhere."""
        response = show(request, "projects/key.html", "New API key", self.trail(request), issued=obj.issued)
        response[REPEAT_GOES_TO] = reverse("admin:projects_apikey_changelist")
        return response

    @admin.action(description="Revoke selected keys", permissions=["change"])
    def revoke(self, request: ProjectRequest, keys: QuerySet[ApiKey]) -> HttpResponse | None:
        names = ", ".join(f"“{key}”" for key in keys)
        them = pluralize(len(keys), "it,them")
        if asking := self.ask(request, Question(f"Revoke {names}?", f"Whatever uses {them} stops working.", "Revoke")):
            return asking
        for key in keys:
            services.revoke_key(key)
        messages.success(request, f"Revoked {names}. Requests with {them} are refused from now on.")
        return None

    created = display.time_column("created_at", "Created")

    def state(self, key: ApiKey) -> str:
        return display.badge("revoked" if key.revoked_at else "active")


@admin.register(AuditEntry)
class AuditAdmin(ProjectAdmin[AuditEntry, ProjectModelForm]):
    views = ()
    view_role = change_role = Role.OWNER
    list_before_template = _TABS
    empty_template = "projects/no_changes.html"
    list_display = ("time", "actor", "change")
    list_display_links = None
    search_fields = ("actor", "change")

    def changelist_view(self, request: ProjectRequest, extra_context: Context | None = None) -> HttpResponse:
        return super().changelist_view(request, {"title": "Audit log"})

    time = display.time_column("created_at", "Time")


admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(DjangoUserAdmin, ModelAdmin):
    """For administrators, who alone have Django's permissions. Projects grant everything else."""

    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    list_before_template = _TABS
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser")
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2")}),)
    search_fields = ("username", "email", "identities__unverified_names")
    delete_confirmation_template = delete_selected_confirmation_template = "admin/project_delete.html"

    def get_fieldsets(self, request: Any, obj: User | None = None) -> Any:
        password = ("password",) if settings.SIGN_ON.allows_passwords else ()
        fields = ("username", *password, "email", "is_active", "is_superuser")
        return ((None, {"fields": fields}),) if obj else self.add_fieldsets

    def get_list_display(self, request: Any) -> tuple[str, ...]:
        return (*self.list_display, "known_as") if settings.SIGN_ON.issuer else self.list_display

    def get_queryset(self, request: Any) -> QuerySet[User]:
        everyone = super().get_queryset(request)
        return everyone.prefetch_related("identities") if settings.SIGN_ON.issuer else everyone

    def known_as(self, user: User) -> str:
        return _known_as(user)

    def save_model(self, request: Any, obj: User, form: object, change: bool) -> None:
        if change:
            users.save_user(obj, made_in=request.project)
        else:
            obj.save()
            users.record_for(obj, f"Created the user {obj}", made_in=request.project)

    def user_change_password(self, request: Any, id: str, form_url: str = "") -> HttpResponse:
        if not settings.SIGN_ON.allows_passwords:
            raise PermissionDenied(PASSWORDS_ARE_OFF)
        response = super().user_change_password(request, id, form_url)
        # Django redirects once it has saved.
        if response.status_code == 302:
            user = User.objects.get(pk=id)
            verb = "Set" if user.has_usable_password() else "Removed"
            users.record_for(user, f"{verb} the password of {user}", made_in=request.project)
        return response

    @transaction.atomic
    def delete_model(self, request: Any, obj: User) -> None:
        users.record_for(obj, f"Deleted the user {obj}", made_in=request.project)
        obj.delete()

    def delete_queryset(self, request: Any, queryset: QuerySet[User]) -> None:
        for user in queryset:
            self.delete_model(request, user)

    def has_add_permission(self, request: Any) -> bool:
        """Without passwords, an account comes from signing in or from being added to a project."""
        return settings.SIGN_ON.allows_passwords and super().has_add_permission(request)

    def changelist_view(self, request: Any, extra_context: Any = None) -> HttpResponse:
        set_crumbs(request, "Users")
        return super().changelist_view(request, {"title": "Users"})

    def render_change_form(self, request: Any, context: dict[str, Any], *args: Any, **options: Any) -> HttpResponse:
        set_crumbs(request, context["original"] or "New user", [list_of(User)])
        return super().render_change_form(request, context, *args, **options)

    def delete_view(self, request: Any, object_id: str, extra_context: Any = None) -> HttpResponse:
        title = f"Delete the user “{self.get_object(request, object_id)}”?"
        set_crumbs(request, title, [list_of(User)])
        return super().delete_view(request, object_id, {"title": title, "verb": "Delete"})

    def get_deleted_objects(self, objs: object, request: object) -> Any:
        """Django would link to their memberships, which have no page in this project."""
        return ["They can no longer sign in, and are removed from every project. This cannot be undone."], {}, set(), []
