"""Whether a rule of rules.toml fits the evaluators that it names. It needs no server, and no evaluator to be saved."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..contract.values import MAX_NAME_LENGTH
from ..judges import Judge, read_mapping
from ..kinds import Scorer
from ..parameters import read_overrides
from .folder import RULES_FILE
from .formats import FolderError

_MAX_EVALUATORS = 100


def check_assignments(key: str, rule: Mapping[str, Any], programs: Mapping[str, Scorer]) -> None:
    """`programs` has each evaluator by the key of its files."""
    try:
        _check_names(rule, programs)
        _check_gates(rule.get("gates", {}))
        for name in rule["evaluators"]:
            _check_overrides(name, programs[name], rule.get("mappings", {}), rule.get("parameters", {}))
    except ValueError as error:
        raise FolderError(f"{RULES_FILE}, [{key}]: {error}") from None


def _check_names(rule: Mapping[str, Any], programs: Mapping[str, Scorer]) -> None:
    names, gates = rule["evaluators"], rule.get("gates", {})
    if rule["enabled"] and not names:
        raise ValueError("An enabled rule needs at least one evaluator.")
    if len(names) > _MAX_EVALUATORS:
        raise ValueError(f"A rule has at most {_MAX_EVALUATORS} evaluators.")
    for name in names:
        if name not in programs:
            raise ValueError(f"there is no evaluator file “{name}”. There are {', '.join(programs) or 'none'}.")
    awaited = [gate.get("evaluator", "") for gate in gates.values()]
    for name in [*gates, *awaited, *rule.get("mappings", {}), *rule.get("parameters", {})]:
        if name not in names:
            raise ValueError(f"“{name}” is in its gates, mappings or parameters, but not among its evaluators.")


def _check_gates(gates: Mapping[str, Mapping[str, str]]) -> None:
    for name, gate in gates.items():
        if gate.get("when") not in ("passed", "failed"):
            raise ValueError(f'In the gate of “{name}”, when must be "passed" or "failed".')
        if len(gate.get("score", "")) > MAX_NAME_LENGTH:
            raise ValueError(f"In the gate of “{name}”, the score's name has at most {MAX_NAME_LENGTH} characters.")
    try:
        TopologicalSorter({name: [gate["evaluator"]] for name, gate in gates.items()}).prepare()
    except CycleError as error:
        names = " → ".join(f"“{name}”" for name in error.args[1])
        raise ValueError(f"The gates form a cycle, so none of these could ever run: {names}.") from None


def _check_overrides(name: str, program: Scorer, mappings: Mapping[str, Any], parameters: Mapping[str, Any]) -> None:
    try:
        read_overrides(parameters.get(name, {}), program.parameters)
        if name in mappings:
            if not isinstance(program, Judge):
                raise ValueError("It is code, and has no variables to map.")
            read_mapping(mappings[name], program.variables)
    except ValueError as error:
        raise ValueError(f"“{name}”: {error}") from None
