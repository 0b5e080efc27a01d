"""The HTTP API, the same whether it is served by Django's test client or by a real server."""

import json
import time

import httpx

from .spans import export

IS_OK = """def evaluate(ctx):
    return EvaluationResult(scores=[Score(name="ok", value=ctx.observation.output == "ok")])
"""
TRACES = "/api/public/otel/v1/traces"
EVALUATORS = "/api/public/v2/evaluators"
RULES = "/api/public/v2/evaluation-rules"


def language_of(source):
    return "PYTHON" if "def " in source else "TYPESCRIPT"


def judge_body(**fields):
    mapping = [{"variable": "output", "source": "output"}]
    return {
        "type": "llm_as_judge",
        "name": "judge",
        "prompt": "Good? {{output}}",
        "variableMapping": mapping,
        "outputDefinition": {"dataType": "BOOLEAN"},
    } | fields


def eventually(check, seconds=60):
    """The first true value of `check`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return value


class Api(httpx.Client):
    def __init__(self, base_url, keys, **options):
        super().__init__(base_url=base_url, auth=keys, timeout=60, trust_env=False, **options)

    def call(self, method, path, body=None, **params):
        """The answer of a request that must succeed."""
        content = None if body is None else json.dumps(body)
        response = self.request(
            method, path, content=content, params=params, headers={"Content-Type": "application/json"}
        )
        assert response.is_success, response.text
        return None if response.status_code == 204 else response.json()

    def refusal(self, method, path, body=None, status=400, **params):
        content = None if body is None else json.dumps(body)
        response = self.request(
            method, path, content=content, params=params, headers={"Content-Type": "application/json"}
        )
        assert response.status_code == status, response.text
        return response.json()["message"]

    def rows(self, path, **params):
        found, cursor = [], ""
        while cursor is not None:
            page = self.call("GET", path, **{"limit": 100, "cursor": cursor} | params)
            found += page["data"]
            cursor = page["meta"].get("cursor")
        return found

    def ingest(self, *spans):
        return self.call("POST", TRACES, export(*spans))

    def evaluator(self, source=IS_OK, **fields):
        body = {"type": "code", "sourceCode": source, "sourceCodeLanguage": language_of(source)}
        return self.call("POST", EVALUATORS, body | self._named("check", fields))["id"]

    def judge(self, **fields):
        return self.call("POST", EVALUATORS, judge_body(**self._named("judge", fields)))["id"]

    def _named(self, usual, fields):
        """Names are unique, so without one of their own the evaluators are "check", "check 2" and so on."""
        if "name" in fields:
            return fields
        taken = [row["name"] for row in self.rows(EVALUATORS)]
        names = [usual, *(f"{usual} {number}" for number in range(2, len(taken) + 2))]
        return fields | {"name": next(name for name in names if name not in taken)}

    def try_judge(self, output="ok", **fields):
        return self.call(
            "POST",
            "/api/v1/test-runs",
            {"evaluator": judge_body(**fields), "context": {"observation": {"output": output}}},
        )

    def rule(self, *evaluators, **fields):
        assignments = [{"evaluatorId": evaluator} for evaluator in evaluators]
        return self.call(
            "POST", RULES, {"name": "rule", "enabled": True, "evaluatorAssignments": assignments} | fields
        )["id"]

    def batch(self, *evaluators, **fields):
        return self.call("POST", "/api/v1/batches", {"evaluatorIds": evaluators} | fields)["id"]

    def progress(self, batch):
        answer = self.call("GET", f"/api/v1/batches/{batch}")
        return {key: answer[key] for key in ("status", "total", "pending", "completed", "errors", "skipped")}

    def finished(self, batch, seconds=120):
        eventually(lambda: self.call("GET", f"/api/v1/batches/{batch}")["finishedAt"], seconds)
        return self.progress(batch)

    def try_out(self, source, context=None, **fields):
        evaluator = {"type": "code", "name": "trial", "sourceCode": source, "sourceCodeLanguage": language_of(source)}
        return self.call("POST", "/api/v1/test-runs", {"evaluator": evaluator | fields, "context": context or {}})

    def scores(self, **params):
        return self.rows("/api/public/v3/scores", fields="details,subject", **params)

    def verdicts(self, **params):
        """Each score's subject and value, in a fixed order."""
        return sorted((score["subject"]["id"], score["value"]) for score in self.scores(**params))

    def executions(self, **params):
        return self.rows("/api/v1/executions", **{"limit": 1000} | params)

    def observations(self, **params):
        fields = "basic,io,metadata,model,usage,metrics,trace_context"
        return self.rows("/api/public/v2/observations", **{"fields": fields, "limit": 1000} | params)

    def why(self, span):
        return self.call("GET", f"/api/v1/observations/{span['spanId']}/explanation")["data"]


def in_process(client, keys):
    # It needs Django's settings, which the benchmarks do not load.
    from .schema import check_answer

    def handle(request):
        headers = {
            name: value for name, value in request.headers.items() if name not in ("content-type", "content-length")
        }
        content_type = request.headers.get("content-type", "")
        answer = client.generic(
            request.method, request.url.raw_path.decode(), request.read(), content_type, headers=headers
        )
        check_answer(request.method, answer)
        return httpx.Response(answer.status_code, headers=dict(answer.headers), content=answer.getvalue())

    return Api("http://localhost", keys, transport=httpx.MockTransport(handle))
