"""Runs evaluator source over items in confined processes. Nothing here imports Django."""

from .program import ErrorCode, Failure, Form, Language, Outcome, Program
from .runner import check, run

__all__ = ["ErrorCode", "Failure", "Form", "Language", "Outcome", "Program", "check", "run"]
