"""Langfuse's two ways of paging."""

import math
from collections.abc import Callable
from typing import Any

from django.core import signing
from django.db.models import Q, QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

Render = Callable[[Any], Any]


class _Limit(serializers.Serializer):
    limit = serializers.IntegerField(min_value=1, default=50)


class Cursor(_Limit):
    cursor = serializers.CharField(default="", allow_blank=True)


class Numbered(_Limit):
    page = serializers.IntegerField(min_value=1, max_value=10**9, default=1)


def _read(request: Request, kind: type[_Limit], max_limit: int) -> dict[str, Any]:
    paging = kind(data=request.query_params)
    paging.is_valid(raise_exception=True)
    if paging.validated_data["limit"] > max_limit:
        raise serializers.ValidationError({"limit": f"A page has at most {max_limit} rows."})
    return paging.validated_data


def cursor_page(
    request: Request, rows: QuerySet[Any], render: Render, *, newest_by: str = "pk", max_limit: int = 100
) -> Response:
    """Newest first. Rows that arrive between two requests neither repeat nor hide others."""
    paging = _read(request, Cursor, max_limit)
    signer = signing.Signer(salt=f"cursor {rows.model._meta.label}")
    if paging["cursor"]:
        try:
            value, pk = signer.unsign_object(paging["cursor"])
        except signing.BadSignature:
            raise serializers.ValidationError({"cursor": "Pass meta.cursor of the previous page, unchanged."}) from None
        rows = rows.filter(Q(**{f"{newest_by}__lt": value}) | Q(pk__lt=pk), **{f"{newest_by}__lte": value})
    limit = paging["limit"]
    found = list(rows.order_by(f"-{newest_by}", "-pk")[: limit + 1])
    meta = {"limit": limit}
    if len(found) > limit:
        last = found[limit - 1]
        meta["cursor"] = signer.sign_object([str(getattr(last, newest_by)), last.pk])
    return Response({"data": [render(row) for row in found[:limit]], "meta": meta})


def numbered_page(request: Request, rows: QuerySet[Any], render: Render) -> Response:
    paging = _read(request, Numbered, 100)
    page, limit, total = paging["page"], paging["limit"], rows.count()
    meta = {"page": page, "limit": limit, "totalItems": total, "totalPages": math.ceil(total / limit)}
    return Response({"data": [render(row) for row in rows[(page - 1) * limit : page * limit]], "meta": meta})
