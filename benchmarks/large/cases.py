"""A request that is timed on a large project. Each module of `requests/` yields some from its `cases(api)`."""

from typing import Any, NamedTuple
from urllib.parse import urlencode

from evalhub.lib.text import dump_json
from tests.support.api import Api
from tests.support.pages import Pages
from tests.support.server import KEYS


class Case(NamedTuple):
    name: str
    # A path that begins with a slash is the API's. Any other is a page of the project.
    path: str
    # With this it is a POST: a page's form, or the API's JSON.
    body: Any = None

    def send(self, api: Api, pages: Pages) -> bytes:
        if self.path.startswith("/"):
            key = {"X-API-Key": KEYS[1]} if self.path.startswith("/api/langsmith") else {}
            answer = api.request("GET" if self.body is None else "POST", self.path, json=self.body, headers=key)
        elif self.body is None:
            answer = pages.get(self.path)
        else:
            answer = pages.post(self.path, data=self.body | {"csrfmiddlewaretoken": pages.cookies["evalhub_csrf"]})
        # A request that the server stops has taken as long as its time limit.
        is_stopped = answer.is_error and "This took too long to read" in answer.text
        assert answer.is_success or is_stopped, f"{self.name}: {answer.status_code} {answer.text[:300]}"
        return answer.content


def get(name: str, path: str, /, **query: Any) -> Case:
    """A list or a dict in the query is sent as JSON."""
    texts = {key: dump_json(value) if isinstance(value, list | dict) else value for key, value in query.items()}
    return Case(name, f"{path}?{urlencode(texts)}" if query else path)
