"""The kinds of things that a folder and a project share, each as the API's body and as files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_type_hints

from evaluators.drafts import Draft
from evaluators.files import folder as files
from evaluators.files import modules
from evaluators.files.folder import RULES_FILE
from evaluators.files.formats import FolderError, check_settings, read_toml, toml_text
from evaluators.files.sources import plain_source
from evaluators.sandbox import Language
from rules.definition import API_NAMES, RuleSettings

# What is compared and sent. Two that are equal need no request and no new file. The lock file holds its fingerprint,
# so a setting that is added later must be left out while it is unset, or every entry there would read as changed.
Body = dict[str, Any]

_CONDITION_PARTS = ("column", "key", "type", "operator", "value")


class Modules:
    """A module's key is the name of its file, which is also its name in a body."""

    name = "module"
    path = "/api/v1/modules"

    @staticmethod
    def read_folder(folder: Path) -> dict[str, Body]:
        return {
            name + language.suffix: Modules._body(name, language, text)
            for language, texts in modules.read_modules(folder).items()
            for name, text in texts.items()
        }

    @staticmethod
    def write_folder(folder: Path, bodies: dict[str, Body], changed: set[str]) -> None:
        # Removals come first, since the file system may take two names that differ in letter case for one.
        for key in sorted(changed, key=bodies.__contains__):
            modules.write_module(folder, key, bodies[key]["sourceCode"] if key in bodies else None)

    @staticmethod
    def from_server(row: Body, evaluator_keys: dict[str, str]) -> Body:
        return Modules._body(row["name"], Language(row["language"]), row["sourceCode"])

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        return body | {"name": Path(body["name"]).stem}

    @staticmethod
    def as_text(body: Body) -> str:
        return body["sourceCode"]

    @staticmethod
    def _body(name: str, language: Language, source: str) -> Body:
        return {"name": name + language.suffix, "language": language.value, "sourceCode": plain_source(source)}


class Evaluators:
    name = "evaluator"
    path = "/api/public/v2/evaluators"

    @staticmethod
    def read_folder(folder: Path) -> dict[str, Body]:
        return {key: Evaluators._body(files.read_definition(path)) for key, path in files.source_files(folder).items()}

    @staticmethod
    def write_folder(folder: Path, bodies: dict[str, Body], changed: set[str]) -> None:
        for key in changed:
            if key in bodies:
                files.write_definition(folder, key, Draft.from_json(bodies[key]))
            else:
                files.remove_definition(folder, key)
        files.write_types(folder)

    @staticmethod
    def from_server(row: Body, evaluator_keys: dict[str, str]) -> Body:
        # A block is the provider's doing, and no edit.
        return Evaluators._body(Draft.from_json(row | {"active": row["activeUnlessBlocked"]}))

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        return {"parameters": {}} | body

    @staticmethod
    def as_text(body: Body) -> str:
        return f"{files.settings_text(Draft.from_json(body))}\n{body.get('sourceCode', '')}"

    @staticmethod
    def _body(draft: Draft) -> Body:
        body: Body = draft.to_json() | {"description": draft.description.strip()}
        if "sourceCode" in body:
            body["sourceCode"] = plain_source(body["sourceCode"])
        return {name: value for name, value in body.items() if value or name != "parameters"}


class Rules:
    name = "rule"
    path = "/api/public/v2/evaluation-rules"

    # The tables that hold a part of each assignment under its evaluator's key, with the API's name for that part.
    PARTS = {"gates": "gate", "mappings": "variableMapping", "parameters": "parameters"}
    _TYPES = (
        get_type_hints(RuleSettings)
        | {"quiet_seconds": int, "time_limit_seconds": int | float, "evaluators": list}
        | dict.fromkeys(PARTS, dict)
    )

    @staticmethod
    def read_folder(folder: Path) -> dict[str, Body]:
        bodies = {}
        for key, settings in read_toml(folder / RULES_FILE).items():
            place = f"{RULES_FILE}, [{key}]"
            check_settings(place, settings, Rules._TYPES)
            for gate in settings.get("gates", {}).values():
                check_settings(f"{place}, gates", gate, {"evaluator": str, "score": str, "when": str})
            for name, kind in (("mappings", list), ("parameters", dict)):
                check_settings(f"{place}, {name}", settings.get(name, {}), dict.fromkeys(settings.get(name, {}), kind))
            lists = [settings.get("filter", []), *settings.get("mappings", {}).values()]
            if not all(isinstance(entry, dict) for entries in lists for entry in entries):
                raise FolderError(f"{place}: each condition of the filter, and each entry of a mapping, is a table.")
            bodies[key] = Rules._body({"name": key} | settings)
        return bodies

    @staticmethod
    def write_folder(folder: Path, bodies: dict[str, Body], changed: set[str]) -> None:
        if changed:
            (folder / RULES_FILE).write_text(toml_text(bodies), "utf-8")

    @staticmethod
    def from_server(row: Body, evaluator_keys: dict[str, str]) -> Body:
        assigned = {evaluator_keys[one["evaluatorId"]]: one for one in row["evaluatorAssignments"]}
        parts = {
            name: {key: one[api_name] for key, one in sorted(assigned.items()) if one.get(api_name)}
            for name, api_name in Rules.PARTS.items()
        }
        parts["gates"] = {
            key: {"evaluator": evaluator_keys[gate["evaluatorId"]], "score": gate["scoreName"], "when": gate["when"]}
            for key, gate in parts["gates"].items()
        }
        own = {name: row[api_name] for name, api_name in API_NAMES.items()}
        return Rules._body(own | parts | {"evaluators": assigned})

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        """An evaluator that has no id yet is left out, and so is a gate on it."""
        gates = {
            key: {"evaluatorId": evaluator_ids[gate["evaluator"]], "scoreName": gate.get("score"), "when": gate["when"]}
            for key, gate in body.get("gates", {}).items()
            if gate["evaluator"] in evaluator_ids
        }
        parts = body | {"gates": gates}
        assignments = [
            {"evaluatorId": evaluator_ids[key]}
            | {api_name: parts.get(name, {}).get(key) for name, api_name in Rules.PARTS.items()}
            for key in body["evaluators"]
            if key in evaluator_ids
        ]
        own = {api_name: body.get(name) for name, api_name in API_NAMES.items()}
        return own | {"evaluatorAssignments": assignments}

    @staticmethod
    def as_text(body: Body) -> str:
        return toml_text(body)

    @staticmethod
    def _body(settings: Body) -> Body:
        gates = {
            key: {name: value for name, value in ({"when": "passed"} | gate).items() if value}
            for key, gate in settings.get("gates", {}).items()
        }
        # The server keeps a mapping in an order of its own.
        mappings = {
            key: sorted(({k: v for k, v in e.items() if v} for e in entries), key=lambda e: str(e.get("variable")))
            for key, entries in settings.get("mappings", {}).items()
            if entries
        }
        own = asdict(RuleSettings(**{name: settings[name] for name in API_NAMES if name in settings}))
        conditions, limit = own.pop("filter"), own["time_limit_seconds"]
        body = own | {
            "name": own["name"].strip(),
            "sampling": float(own["sampling"]),
            "time_limit_seconds": None if limit is None else float(limit),
            "evaluators": sorted({str(key) for key in settings.get("evaluators", [])}),
            "gates": gates or None,
            "mappings": mappings or None,
            "parameters": {key: values for key, values in settings.get("parameters", {}).items() if values} or None,
            "filter": [{k: entry[k] for k in _CONDITION_PARTS if entry.get(k) is not None} for entry in conditions],
        }
        return {name: value for name, value in body.items() if value is not None}


Kind = type[Modules] | type[Evaluators] | type[Rules]
# Each may name those before it.
KINDS: tuple[Kind, ...] = (Modules, Evaluators, Rules)
