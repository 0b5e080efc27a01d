from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, URLResolver
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from evalhub.projects.middleware import ProjectRequest

from .navigation import page_context

# These look up rows without regard to the project.
_UNSCOPED_VIEWS = ("search", "view_on_site", "autocomplete")


class SignInForm(AuthenticationForm):
    error_messages = {"invalid_login": "That user name and password do not match."}

    def confirm_login_allowed(self, user: User) -> None:
        """Membership of a project opens the pages, not Django's staff flag. Inactive users never get this far."""


class Site(UnfoldAdminSite):
    login_form = SignInForm

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[URLPattern | URLResolver]:
        return [url for url in super().get_urls() if getattr(url, "name", None) not in _UNSCOPED_VIEWS]

    def extra_urls(self) -> list[URLPattern]:
        # The apps' admin modules register with this site as they load, so they are imported once it exists.
        from evalhub.media import pages as media
        from evalhub.traces import admin as traces
        from scoring.analytics import admin as analytics
        from scoring.experiments import admin as experiments

        return [*traces.URLS, *media.URLS, *experiments.URLS, *analytics.URLS]

    def extra_context(self, context: dict[str, object], request: ProjectRequest) -> dict[str, object]:
        return context | page_context(request)

    def index(self, request: ProjectRequest, extra_context: object = None) -> HttpResponse:
        from scoring.analytics.admin.overview import overview

        return overview(request)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: object = None) -> HttpResponse:
        return redirect("admin:index")
