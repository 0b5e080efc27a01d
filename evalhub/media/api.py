"""`/media`, as Langfuse's SDKs call it, and the signed addresses that they upload to and download from."""

import base64
import hashlib
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.api.errors import TooLargeError
from evalhub.api.fields import OptionalText, Time, check_id
from evalhub.api.routers import Router
from evalhub.api.serializers import Serializer
from evalhub.api.viewsets import OpenViewSet, ProjectViewSet, describe
from evalhub.projects.models import Project
from evalhub.traces.ids import stored_id

from . import links
from .models import Media
from .references import id_of_digest
from .services import MAX_BYTES, TOO_LARGE, Upload, Wish, claim, is_lacking, keep, usable_type
from .serving import find_stored, serve


class MediaBody(Serializer):
    contentType = serializers.CharField(max_length=300)
    contentLength = serializers.IntegerField(min_value=1)
    sha256Hash = serializers.RegexField(
        r"\A[A-Za-z0-9+/]{43}=\Z", error_messages={"invalid": "Give the file's SHA-256 in base64, 44 characters."}
    )
    traceId = OptionalText(validators=[check_id])
    observationId = OptionalText(validators=[check_id])
    datasetId = OptionalText(help_text="Accepted. The item that holds the reference is what keeps the file.")
    datasetItemId = OptionalText(max_length=255)
    field = OptionalText(help_text="Accepted. The reference may stand in any field.")


class UploadAddressSerializer(Serializer):
    mediaId = serializers.CharField()
    uploadUrl = serializers.CharField(allow_null=True, help_text="Null if the project has this content already.")


class UploadReportBody(Serializer):
    uploadedAt = Time(required=False, allow_null=True)
    uploadHttpStatus = serializers.IntegerField(required=False, allow_null=True)
    uploadHttpError = OptionalText()
    uploadTimeMs = serializers.FloatField(required=False, allow_null=True)


class MediaSerializer(Serializer):
    mediaId = serializers.CharField()
    contentType = serializers.CharField()
    contentLength = serializers.IntegerField()
    uploadedAt = Time()
    url = serializers.CharField()
    urlExpiry = Time()


def with_link(request: HttpRequest, media: Media) -> dict[str, Any]:
    """What `MediaSerializer` reads."""
    link = links.download_link(request, media.project_id, media.public_id)
    own = {"media_id": media.public_id, "content_type": media.content_type, "content_length": media.size}
    return own | {"uploaded_at": media.uploaded_at, "url": link.url, "url_expiry": link.expires_at}


class MediaViewSet(ProjectViewSet):
    ingestion_actions = ("create", "partial_update")
    serializer_class = MediaSerializer
    lookup_url_kwarg = "mediaId"

    @describe(body=MediaBody, answer=UploadAddressSerializer, status=201)
    def create(self, request: Request) -> Response:
        """Gives the address to which the file is to be sent with PUT, within an hour."""
        body = self.body
        if (size := body["content_length"]) > MAX_BYTES:
            raise TooLargeError(TOO_LARGE)
        digest = base64.b64decode(body["sha256_hash"])
        trace_id = stored_id(body["trace_id"])
        part = stored_id(body["observation_id"]) if trace_id else body["dataset_item_id"]
        wish = Wish(id_of_digest(digest), trace_id, part)
        url = None
        if is_lacking(*claim(self.project.pk, [wish])):
            expected = digest.hex(), size, usable_type(body["content_type"]), wish.trace_id, wish.part
            url = links.sign(request, "PUT", self.project.pk, wish.media_id, *expected).url
        return self.answer({"media_id": wish.media_id, "upload_url": url})

    def retrieve(self, request: Request, mediaId: str) -> Response:
        """Gives an address from which the file can be fetched without a key, for an hour."""
        return self.answer(with_link(request, find_stored(self.project.pk, mediaId)))

    @describe(body=UploadReportBody, status=204)
    def partial_update(self, request: Request, mediaId: str) -> Response:
        """Takes an SDK's report of an upload. It changes nothing, since the server knows what it has stored."""
        if 200 <= (self.body.get("upload_http_status") or 0) < 300:
            find_stored(self.project.pk, mediaId)
        else:
            self.find(Media.objects, mediaId, "public_id")
        return Response(status=204)


class MediaFileViewSet(OpenViewSet):
    @extend_schema(responses={(status, "*/*"): OpenApiTypes.BINARY for status in (200, 206, 416)})
    def retrieve(self, request: Request, token: str) -> HttpResponseBase:
        """The file, or the range of it that is asked for. `GET /media/{mediaId}` gives this address."""
        permit = links.read_permit(token, "GET")
        return serve(request, find_stored(permit.project_id, permit.media_id))

    @extend_schema(request={"*/*": OpenApiTypes.BINARY}, responses={200: None})
    def update(self, request: Request, token: str) -> HttpResponse:
        """Stores the file, if it has the length and the hash that `POST /media` was given."""
        permit = links.read_permit(token, "PUT")
        if not Project.objects.filter(pk=permit.project_id, is_deleted=False).exists():
            raise NotFound("The project has been deleted.")
        data = request.stream.read(permit.size + 1) if request.stream else b""
        if len(data) != permit.size:
            raise ParseError(f"The file does not have the {permit.size:,} bytes that were announced.")
        if hashlib.sha256(data).hexdigest() != permit.sha256:
            raise ParseError("The file does not have the SHA-256 hash that was announced.")
        wish = Wish(permit.media_id, permit.trace_id, permit.part)
        keep(permit.project_id, [wish], {permit.media_id: Upload(permit.content_type, data)})
        return HttpResponse()


router = Router()
router.register("api/public/media", MediaViewSet)
urlpatterns = [
    *router.urls,
    path(f"{links.PATH}<str:token>", MediaFileViewSet.as_view({"get": "retrieve", "put": "update"})),
]
