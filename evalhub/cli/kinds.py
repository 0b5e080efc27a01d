"""The two kinds of things that a folder and a project share, each as the API's body and as files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from evaluators import folder as files
from evaluators.cases import read_cases
from evaluators.folder import RULES_FILE, Definition, FolderError
from evaluators.pasting import without_types_import
from evaluators.sandbox import Language, Program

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
                files.write_definition(folder, key, Evaluators.definition(bodies[key]))
            else:
                files.remove_definition(folder, key)
        files.write_types(folder)

    @staticmethod
    def from_server(row: dict[str, Any], evaluator_keys: dict[str, str]) -> Body:
        return Evaluators._body(Evaluators.definition(row))

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        return body

    @staticmethod
    def as_text(body: Body) -> str:
        return f"{files.settings_text(Evaluators.definition(body))}\n{body['sourceCode']}"

    @staticmethod
    def definition(body: Body) -> Definition:
        program = Program(Language(body["sourceCodeLanguage"]), body["sourceCode"], body["timeoutSeconds"])
        return Definition(
            body["name"], program, body["description"] or "", body["active"], read_cases(body["testCases"])
        )

    @staticmethod
    def _body(definition: Definition) -> Body:
        # Git and editors change line endings, and that is no new version.
        source = without_types_import(definition.program.source.removeprefix("\ufeff").replace("\r\n", "\n"))
        program = replace(definition.program, source=source)
        return {
            "type": "code",
            "name": definition.name,
            "description": definition.description,
            "active": definition.active,
            "sourceCodeLanguage": program.language.value,
            "sourceCode": program.source,
            "timeoutSeconds": program.timeout,
            "testCases": [case.to_json() for case in definition.cases],
        }


class Rules:
    name = "rule"
    path = "/api/public/v2/evaluation-rules"

    _SETTINGS: dict[str, Any] = {
        "name": str,
        "enabled": bool,
        "target": str,
        "quiet_seconds": int,
        "sampling": int | float,
        "evaluators": list,
        "filter": list,
    }

    @staticmethod
    def read_folder(folder: Path) -> dict[str, Body]:
        known = files.source_files(folder)
        bodies = {}
        for key, settings in files.read_toml(folder / RULES_FILE).items():
            place = f"{RULES_FILE}, [{key}]"
            files.check_settings(place, settings, Rules._SETTINGS)
            for evaluator in settings.get("evaluators", []):
                if str(evaluator) not in known:
                    raise FolderError(
                        f"{place}: the folder has no evaluator file “{evaluator}”. It has {', '.join(known)}."
                    )
            if not all(isinstance(entry, dict) for entry in settings.get("filter", [])):
                raise FolderError(
                    f"{place}: each condition of the filter is a table of type, column, operator and value."
                )
            bodies[key] = Rules._body({"name": key} | settings)
        return bodies

    @staticmethod
    def write_folder(folder: Path, bodies: dict[str, Body], changed: set[str]) -> None:
        if changed:
            (folder / RULES_FILE).write_text(files.dump_toml(bodies), "utf-8")

    @staticmethod
    def from_server(row: dict[str, Any], evaluator_keys: dict[str, str]) -> Body:
        evaluators = [evaluator_keys[assignment["evaluatorId"]] for assignment in row["evaluatorAssignments"]]
        return Rules._body(row | {"evaluators": evaluators, "quiet_seconds": row["quietSeconds"]})

    @staticmethod
    def to_server(body: Body, evaluator_ids: dict[str, str]) -> Body:
        assignments = [{"evaluatorId": evaluator_ids[key]} for key in body["evaluators"]]
        return body | {"evaluatorAssignments": assignments, "quietSeconds": body.get("quiet_seconds")}

    @staticmethod
    def as_text(body: Body) -> str:
        return files.dump_toml(body)

    @staticmethod
    def _body(settings: dict[str, Any]) -> Body:
        parts = ("column", "key", "type", "operator", "value")
        return {
            "name": settings["name"].strip(),
            "enabled": settings.get("enabled", True),
            "target": settings.get("target", "observation"),
            **({"quiet_seconds": settings["quiet_seconds"]} if settings.get("quiet_seconds") is not None else {}),
            "sampling": float(settings.get("sampling", 1)),
            "evaluators": sorted({str(key) for key in settings.get("evaluators", [])}),
            "filter": [
                {k: entry[k] for k in parts if entry.get(k) is not None} for entry in settings.get("filter", [])
            ],
        }


Kind = type[Evaluators] | type[Rules]
