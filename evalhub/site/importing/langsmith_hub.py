"""LangSmith's prompts, feedback configs and rules, translated into Langfuse's shapes."""

from collections.abc import Iterator
from string import Formatter
from typing import Any
from urllib.parse import quote

from scoring.langsmith.tracing_projects import tracing_projects

from . import evaluation, prompts
from .copying import Change
from .langsmith_records import Sessions
from .paging import ByOffset
from .remote import Json
from .scores import Configs

_DATA_TYPES = {"continuous": "NUMERIC", "categorical": "CATEGORICAL", "freeform": "TEXT"}
_ROLES = {"System": "system", "Human": "user", "AI": "assistant"}
_ONLY_ROOTS = "eq(is_root,true)"


class FeedbackConfigs(Configs):
    def key(self, given: Json) -> str:
        return str(given["feedback_key"])

    def read(self, given: Json) -> Json:
        config = given["feedback_config"]
        record = {"name": given["feedback_key"], "dataType": _DATA_TYPES[config["type"]]}
        record["lowerIsBetter"] = bool(given.get("is_lower_score_better"))
        if config["type"] == "categorical":
            categories = [one | {"label": one.get("label") or str(one["value"])} for one in config["categories"]]
            return record | {"categories": categories}
        return record | {"minValue": config.get("min"), "maxValue": config.get("max")}


class Prompts(prompts.Prompts):
    """Each commit is a version, and its tags are its labels."""

    def key(self, given: Json) -> str:
        return str(given["repo_handle"])

    def read(self, given: Json) -> Json:
        path = f"-/{quote(given['repo_handle'], safe='')}"
        listed = ByOffset(self.remote, f"/commits/{path}/", records_of=lambda answer: answer["commits"])
        commits = sorted(listed, key=lambda commit: commit["created_at"])
        labels = self.remote.get(f"/repos/{path}/tags")
        record = {"repo_handle": given["repo_handle"], "path": path, "tags": given.get("tags")} | {
            "commits": [{name: one.get(name) for name in ("id", "commit_hash", "created_at")} for one in commits],
            "labels": sorted([one["commit_hash"], one["tag_name"].lower()] for one in labels),
        }
        return super().read(record)

    def numbers(self, record: Json) -> list[int]:
        return list(range(1, len(record["commits"]) + 1))

    def version(self, record: Json, number: int) -> Json:
        commit = record["commits"][number - 1]
        manifest = self.remote.get(f"/commits/{record['path']}/{quote(commit['commit_hash'])}")["manifest"]
        try:
            content, config = _prompt(manifest)
        except (LookupError, TypeError, AttributeError):
            raise ValueError("It is not made of text templates.") from None
        return {"id": commit["id"], "prompt": content, "config": config, "tags": record["tags"]} | {
            "labels": [label for hash, label in record["labels"] if hash == commit["commit_hash"]],
            "commitMessage": f"Commit {commit['commit_hash'][:8]}",
            "createdAt": commit["created_at"],
        }


def _prompt(manifest: Json) -> tuple[str | list[Json], Json]:
    """The content and the config of a serialized LangChain prompt, which may be the first step of a chain."""
    parts = manifest["kwargs"]
    if "first" in parts:
        return _prompt(parts["first"])
    if "messages" not in parts:
        return _text(manifest), {}
    schema = parts.get("schema_") or parts.get("schema")
    return [_message(one) for one in parts["messages"]], {"schema": schema} if schema else {}


def _message(manifest: Json) -> Json:
    kind, parts = manifest["id"][-1], manifest["kwargs"]
    if kind == "MessagesPlaceholder":
        return {"type": "placeholder", "name": parts["variable_name"]}
    role = parts.get("role") or _ROLES[kind.partition("Message")[0]]
    if "prompt" not in parts:
        return {"role": role, "content": parts["content"]}
    templates = parts["prompt"] if isinstance(parts["prompt"], list) else [parts["prompt"]]
    return {"role": role, "content": "\n".join(map(_text, templates))}


def _text(manifest: Json) -> str:
    """With its variables in double braces."""
    template, form = manifest["kwargs"]["template"], manifest["kwargs"].get("template_format", "f-string")
    if not isinstance(template, str) or form not in ("f-string", "mustache"):
        raise ValueError("Only text templates in the formats f-string and mustache can be read.")
    if form == "mustache":
        return template
    return "".join(text + ("{{" + name + "}}" if name else "") for text, name, _, _ in Formatter().parse(template))


def evaluators_of(rule: Json) -> Iterator[Json]:
    """LangSmith keeps evaluators within their rules."""
    found: list[Any] = [*(rule.get("code_evaluators") or []), *(rule.get("evaluators") or [])]
    for number, one in enumerate(found, 1):
        name = f"{rule.get('display_name')}{f' {number}' if len(found) > 1 else ''}"
        yield {"id": f"{rule['id']}/{number}", "name": name, "createdAt": rule.get("created_at"), "given": one}


class Evaluators(evaluation.Evaluators):
    def read(self, given: Json) -> Json:
        if "code" not in (own := given["given"]):
            raise ValueError(f"“{given['name']}” is a judge, which must be made again here with a model connection.")
        language = "PYTHON" if (own.get("language") or "python") == "python" else "TYPESCRIPT"
        return given | {"type": "code", "sourceCode": own["code"], "sourceCodeLanguage": language}


class Rules(evaluation.Rules):
    def read(self, given: Json) -> Json:
        name = given["display_name"]
        if not (evaluators := list(evaluators_of(given))) or not given.get("session_id") or given.get("group_by"):
            raise ValueError(f"“{name}” does not run evaluators on the runs of a tracing project.")
        homes = self.copier.local_ids(Sessions, [given["session_id"]]).values()
        if not (row := tracing_projects(self.project).filter(uuid__in=homes).first()):
            raise ValueError(f"The tracing project of “{name}” is not here.")
        conditions: list[Json] = [
            {"column": "environment", "type": "stringOptions", "operator": "any of", "value": [row.environment]}
        ]
        filters = [text for key in ("filter", "trace_filter", "tree_filter") if (text := given.get(key))]
        if (given.get("filter") or "").replace(" ", "") == _ONLY_ROOTS:
            conditions.append({"column": "isRootObservation", "type": "boolean", "operator": "=", "value": True})
        return {"name": name, "sampling": given.get("sampling_rate"), "createdAt": given.get("created_at")} | {
            "filter": conditions,
            "evaluatorAssignments": [{"evaluatorId": one["id"]} for one in evaluators],
            "untranslated": [text for text in filters if text.replace(" ", "") != _ONLY_ROOTS],
        }

    def write_one(self, change: Change) -> str:
        if filters := change.record["untranslated"]:
            change.problem = f"“{change.record['name']}” was stored without this filter: {' and '.join(filters)}"
        return super().write_one(change)
