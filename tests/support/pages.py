"""The pages of a real server, without a browser."""

import httpx

from .server import PASSWORD, USER


class Pages(httpx.Client):
    def submit(self, path, **fields):
        answer = self.post(path, data=fields | {"csrfmiddlewaretoken": self.cookies["evalhub_csrf"]})
        assert answer.status_code == 302, answer.text
        return answer


def signed_in(server, project="default", user=USER, password=PASSWORD):
    pages = Pages(base_url=f"{server.url}/project/{project}/", trust_env=False, timeout=120)
    pages.get(f"{server.url}/login/")
    pages.submit(f"{server.url}/login/", username=user, password=password)
    return pages
