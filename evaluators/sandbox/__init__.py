"""Runs evaluator source over items in confined processes. Nothing here imports Django."""

from .choice import PythonSandbox, python_sandbox
from .packages import importable
from .program import EntryPoint, ErrorCode, Failure, Language, Outcome, Program, SandboxUnavailableError
from .runner import check, encode_item, run

__all__ = [
    "EntryPoint",
    "ErrorCode",
    "Failure",
    "Language",
    "Outcome",
    "Program",
    "PythonSandbox",
    "SandboxUnavailableError",
    "check",
    "encode_item",
    "importable",
    "python_sandbox",
    "run",
]
