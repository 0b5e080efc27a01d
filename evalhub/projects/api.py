from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.views import ProjectView


class Projects(ProjectView):
    """The SDKs check their keys here."""

    ingestion_methods = ("GET",)

    def get(self, request: Request) -> Response:
        organization = {"id": "evalhub", "name": "evalhub"}
        project = {"id": self.project.slug, "name": self.project.name, "organization": organization, "metadata": {}}
        return Response({"data": [project]})
