"""What the groups of tools share: the way to the API, the kinds of tool, and the types of common arguments."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import click
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from ..cli.client import Client
from .answers import Answers

F = TypeVar("F", bound=Callable[..., str])

EVALUATORS = "/api/public/v2/evaluators"

# These are the only arguments that become part of a path. All others go as query parameters or in a body.
RowId = Annotated[str, Field(pattern="^[0-9]{1,19}$", coerce_numbers_to_str=True)]
Cursor = Annotated[str | None, Field(description="From the end of the last answer.")]
Limit = Annotated[int, Field(ge=1, le=50)]
Target = Literal["observation", "trace", "session"]
Filter = Annotated[
    list[dict[str, Any]] | None,
    Field(
        description='Conditions on observations, all of which must hold, such as [{"type": "stringOptions", '
        '"column": "name", "operator": "any of", "value": ["reply"]}]. read_guide("filters") lists the columns.'
    ),
]
# The tools' arguments, by the names that the API's refusals use for them.
_ARGUMENTS = {
    "observationId": "observation_id",
    "traceId": "trace_id",
    "sessionId": "session_id",
    "evaluatorId": "evaluator_id",
    "evaluatorIds": "evaluator_ids",
    "experimentIds": "run_ids",
    "fromStartTime": "from_time",
    "toStartTime": "to_time",
    "datasetName": "dataset",
    "lowerIsBetter": "lower_is_better",
    "maxDrop": "max_drop",
    "min:": "minimum:",
    "fails:": "labels:",
}
# A quotation is matched whole, so that a user's text stays as it is.
_WORD = re.compile(r"""“[^”]*”|"[^"]*"|(?<!\w)'[^']*'|(?<=refused: )(?:min|fails):|\w+""")
_OVERRULING = re.compile(r" To save all the same[^.]*, send allow\w+: true\.$")


def _in_tools_terms(refusal: str) -> str:
    """No tool can overrule a check, so the API's advice on how to do that is left out."""
    return _WORD.sub(lambda word: _ARGUMENTS.get(word[0], word[0]), _OVERRULING.sub("", refusal))


def tool(*, read_only: bool, destructive: bool = False) -> Callable[[F], F]:
    """Offer a method as a tool. One that may cost money is not read-only, since clients run those without asking."""

    def mark(method: F) -> F:
        vars(method)["hints"] = ToolAnnotations(
            read_only_hint=read_only, destructive_hint=destructive, open_world_hint=not read_only
        )
        return method

    return mark


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


class Tools:
    def __init__(self, client: Client, answers: Answers) -> None:
        self._client, self.answers = client, answers

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=given(**query))

    def post(self, path: str, **body: Any) -> Any:
        return self.call("POST", path, json=given(**body))

    def call(self, method: str, path: str, **options: Any) -> Any:
        try:
            return self._client.call(method, path, **options)
        except click.ClickException as error:
            # A refusal may quote a name or a traced text.
            raise ToolError(self.answers.write({"error": _in_tools_terms(error.message)})) from None
