"""The shapes of a list: whole, or in one of Langfuse's two ways of paging."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from django.core import signing
from django.db.models import Model, QuerySet
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response

from evalhub.db.keyset import Keyset, Position
from evalhub.lib.ids import parse_id

M = TypeVar("M", bound=Model)
Row = TypeVar("Row")

_INTEGER = {"type": "integer"}
_BAD_CURSOR = {"cursor": "Pass meta.cursor of the previous page, unchanged."}


class Unpaged(BasePagination):
    """All rows at once, as `{data}`."""

    # The OpenAPI schema of the answer's `meta`, if it has one.
    meta_schema: dict[str, object] = {}

    def paginate_queryset(self, queryset: QuerySet[M, Row], request: Request, view: object = None) -> list[Row]:
        self.meta: dict[str, int | str] = {}
        return list(queryset)

    def get_paginated_response(self, data: object) -> Response:
        return Response({"data": data, "meta": self.meta} if self.meta else {"data": data})

    def get_paginated_response_schema(self, schema: object) -> dict[str, object]:
        properties = {"data": schema} | ({"meta": {"type": "object", **self.meta_schema}} if self.meta_schema else {})
        return {"type": "object", "required": list(properties), "properties": properties}


class Paged(Unpaged):
    max_limit = 100
    # The parameter that says which page is wanted.
    which_page: Mapping[str, serializers.Field]

    def query_class(self) -> type[serializers.Serializer]:
        too_many: dict = {"max_value": "A page has at most {max_value} rows."}
        limit = serializers.IntegerField(min_value=1, max_value=self.max_limit, default=50, error_messages=too_many)
        return type("PageQuery", (serializers.Serializer,), {"limit": limit, **self.which_page})

    def read(self, request: Request) -> dict[str, Any]:
        query = self.query_class()(data=request.query_params)
        query.is_valid(raise_exception=True)
        return query.validated_data


class NumberedPages(Paged):
    """Pages by `page` and `limit`, in the order that the rows have."""

    which_page = {"page": serializers.IntegerField(min_value=1, max_value=10**9, default=1)}
    _keys = ("page", "limit", "totalItems", "totalPages")
    meta_schema = {"required": list(_keys), "properties": dict.fromkeys(_keys, _INTEGER)}

    def paginate_queryset(self, queryset: QuerySet[M, Row], request: Request, view: object = None) -> list[Row]:
        query = self.read(request)
        page, limit, total = query["page"], query["limit"], queryset.count()
        self.meta = {"page": page, "limit": limit, "totalItems": total, "totalPages": math.ceil(total / limit)}
        return list(queryset[(page - 1) * limit : page * limit])


class CursorPages(Paged):
    """Pages by `cursor` and `limit`, the newest first. A subclass may set another `keyset` or `max_limit`."""

    keyset = Keyset("-pk")
    which_page = {"cursor": serializers.CharField(default="", allow_blank=True, help_text="The last meta.cursor.")}
    meta_schema = {
        "required": ["limit"],
        "properties": {"limit": _INTEGER, "cursor": {"type": "string", "description": "The last page has none."}},
    }

    def paginate_queryset(self, queryset: QuerySet[M, Row], request: Request, view: object = None) -> list[Row]:
        query = self.read(request)
        limit, signer = query["limit"], signing.Signer(salt=f"cursor {queryset.model._meta.label}")
        try:
            position = Position(*signer.unsign_object(query["cursor"])) if query["cursor"] else None
        except signing.BadSignature:
            raise serializers.ValidationError(_BAD_CURSOR) from None
        found = list(self.keyset.after(queryset, position)[: limit + 1])
        self.meta = {"limit": limit}
        if len(found) > limit:
            last = self.keyset.position(found[limit - 1])
            self.meta["cursor"] = signer.sign_object([str(last.value), last.pk])
        return found[:limit]


class ListPages(CursorPages):
    """For a short list that is in no table. It is one page, unless `limit` asks for fewer rows."""

    def query_class(self) -> type[serializers.Serializer]:
        limit = serializers.IntegerField(min_value=1, default=None)
        return type("ListQuery", (serializers.Serializer,), {"limit": limit, **self.which_page})

    def paginate_queryset(self, queryset: QuerySet[M, Row], request: Request, view: object = None) -> list[Row]:
        query, rows = self.read(request), list(queryset)
        start, limit = parse_id(query["cursor"]), query["limit"] or len(rows)
        if query["cursor"] and not start:
            raise serializers.ValidationError(_BAD_CURSOR)
        self.meta = {"limit": limit}
        if start + limit < len(rows):
            self.meta["cursor"] = str(start + limit)
        return rows[start : start + limit]
