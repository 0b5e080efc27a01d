"""The API, as the client commands reach it."""

import os
from collections.abc import Iterator
from typing import Any

import click
import httpx2

_VARIABLES = ("LANGFUSE_BASE_URL", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class Client:
    def __init__(self) -> None:
        if missing := [name for name in _VARIABLES if not os.environ.get(name)]:
            raise click.ClickException(f"Set {', '.join(missing)}, as for the SDK. The key's scope must be everything.")
        url, *keys = (os.environ[name] for name in _VARIABLES)
        try:
            self._http = httpx2.Client(base_url=url, auth=(keys[0], keys[1]), timeout=120)
        except httpx2.InvalidURL as error:
            raise click.ClickException(f"LANGFUSE_BASE_URL is not an address: {error}.") from None
        self.address = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def call(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self._http.request(method, path, **options)
        except httpx2.HTTPError as error:
            raise click.ClickException(f"Cannot reach {self.address}: {error}") from None
        except (httpx2.InvalidURL, ValueError) as error:
            raise click.ClickException(f"The request cannot be sent: {error}.") from None
        try:
            body = response.json()
        except ValueError:
            body = None
        if body is None or not (response.is_success or (isinstance(body, dict) and "message" in body)):
            raise click.ClickException(f"{self.address} answered {response.status_code}, and not as evalhub does.")
        if not response.is_success:
            raise click.ClickException(f"The server refused: {body['message']}")
        return body

    def rows(self, path: str) -> Iterator[dict[str, Any]]:
        cursor: str | None = ""
        while cursor is not None:
            page = self.call("GET", path, params={"limit": 100, "cursor": cursor})
            yield from page["data"]
            cursor = page["meta"].get("cursor")
