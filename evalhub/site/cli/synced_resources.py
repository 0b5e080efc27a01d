"""The two kinds of things that a folder and a project share, each as the API's body and as files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_type_hints

from evalhub.lib.text import dump_toml
from evaluators.drafts import Draft
from evaluators.editor.pasting import without_types_import
from evaluators.files import folder as files
from evaluators.files.folder import RULES_FILE
from evaluators.files.formats import FolderError, check_settings, read_toml
from rules.definition import API_NAMES, RuleSettings

# What is compared and sent. Two that are equal need no request and no new file.
Body = dict[str, Any]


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
        return body

    @staticmethod
    def as_text(body: Body) -> str:
        return f"{files.settings_text(Draft.from_json(body))}\n{body.get('sourceCode', '')}"

    @staticmethod
    def _body(draft: Draft) -> Body:
        body: Body = draft.to_json()
        if "sourceCode" in body:
            # Git and editors change line endings, and that is no new version.
            body["sourceCode"] = without_types_import(body["sourceCode"].removeprefix("\ufeff").replace("\r\n", "\n"))
        return body


class Rules:
    name = "rule"
    path = "/api/public/v2/evaluation-rules"

    # TOML has no null, and a rule's assignments are spread over three more keys.
    _TYPES = get_type_hints(RuleSettings) | {"quiet_seconds": int, "evaluators": list, "gates": dict, "mappings": dict}

    @staticmethod
    def read_folder(folder: Path) -> dict[str, Body]:
        known = files.source_files(folder)
        bodies = {}
        for key, settings in read_toml(folder / RULES_FILE).items():
            place = f"{RULES_FILE}, [{key}]"
            check_settings(place, settings, Rules._TYPES)
            evaluators, gates = settings.get("evaluators", []), settings.get("gates", {})
            for gate in gates.values():
                check_settings(f"{place}, gates", gate, {"evaluator": str, "score": str, "when": str})
            for name in [*gates, *settings.get("mappings", {}), *(gate.get("evaluator") for gate in gates.values())]:
                if name not in evaluators:
                    raise FolderError(f"{place}: “{name}” is in a gate or a mapping, but not among the evaluators.")
            for name in evaluators:
                if str(name) not in known:
                    raise FolderError(f"{place}: the folder has no evaluator file “{name}”. It has {', '.join(known)}.")
            if not all(isinstance(entry, dict) for entry in settings.get("filter", [])):
                raise FolderError(
                    f"{place}: each condition of the filter is a table of type, column, operator and value."
                )
            bodies[key] = Rules._body({"name": key} | settings)
        return bodies

    @staticmethod
    def write_folder(folder: Path, bodies: dict[str, Body], changed: set[str]) -> None:
        if changed:
            (folder / RULES_FILE).write_text(dump_toml(bodies), "utf-8")

    @staticmethod
    def from_server(row: Body, evaluator_keys: dict[str, str]) -> Body:
        assigned = {evaluator_keys[one["evaluatorId"]]: one for one in row["evaluatorAssignments"]}
        gates = {
            key: {"evaluator": evaluator_keys[gate["evaluatorId"]], "score": gate["scoreName"], "when": gate["when"]}
            for key, one in assigned.items()
            if (gate := one["gate"])
        }
        mappings = {key: one["variableMapping"] for key, one in assigned.items() if one["variableMapping"]}
        own = {name: row[api_name] for name, api_name in API_NAMES.items()}
        return Rules._body(own | {"evaluators": assigned, "gates": gates, "mappings": mappings})

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        gates = {
            key: {"evaluatorId": evaluator_ids[gate["evaluator"]], "scoreName": gate.get("score"), "when": gate["when"]}
            for key, gate in body.get("gates", {}).items()
        }
        assignments = [
            {
                "evaluatorId": evaluator_ids[key],
                "gate": gates.get(key),
                "variableMapping": body.get("mappings", {}).get(key),
            }
            for key in body["evaluators"]
        ]
        own = {api_name: body.get(name) for name, api_name in API_NAMES.items()}
        return own | {"evaluatorAssignments": assignments}

    @staticmethod
    def as_text(body: Body) -> str:
        return dump_toml(body)

    @staticmethod
    def _body(settings: Body) -> Body:
        parts = ("column", "key", "type", "operator", "value")
        gates = {
            key: {name: value for name, value in ({"when": "passed"} | gate).items() if value}
            for key, gate in settings.get("gates", {}).items()
        }
        own = asdict(RuleSettings(**{name: settings[name] for name in API_NAMES if name in settings}))
        conditions = own.pop("filter")
        body = own | {
            "name": own["name"].strip(),
            "sampling": float(own["sampling"]),
            "evaluators": sorted({str(key) for key in settings.get("evaluators", [])}),
            "gates": gates or None,
            "mappings": settings.get("mappings") or None,
            "filter": [{k: entry[k] for k in parts if entry.get(k) is not None} for entry in conditions],
        }
        return {name: value for name, value in body.items() if value is not None}


Kind = type[Evaluators] | type[Rules]
