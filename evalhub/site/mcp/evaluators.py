"""Tools that read, try and save evaluators."""

from importlib.resources import files
from typing import Annotated, Any, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, ConfigDict, Field

from .answers import brief, has_cut, next_page, rounded
from .tools import EVALUATORS, Cursor, Filter, Limit, RowId, Target, Tools, given, tool

Parameters = Annotated[dict[str, Any] | None, Field(description="Values in place of the evaluator's defaults.")]


class Definition(BaseModel):
    """Code needs sourceCode and sourceCodeLanguage. A judge needs type, prompt and outputDefinition."""

    # The API has more fields, such as `active`, which an agent must not be able to send.
    model_config = ConfigDict(extra="forbid")

    name: str | None = None
    description: str | None = None
    type: Literal["code", "llm_as_judge"] = "code"
    sourceCode: str | None = None
    sourceCodeLanguage: Literal["PYTHON", "TYPESCRIPT"] | None = None
    timeoutSeconds: float | None = None
    parameters: dict[str, Any] | None = None
    testCases: list[dict[str, Any]] | None = Field(
        None, description='Such as {"title": "Empty", "observation": {"output": ""}, "expect": {"a_score": false}}.'
    )
    prompt: str | list[dict[str, str]] | None = None
    variableMapping: list[dict[str, Any]] | None = None
    modelConfig: dict[str, Any] | None = None
    outputDefinition: dict[str, Any] | None = None
    dailyBudget: float | None = None

    def body(self, *, is_whole: bool = True) -> dict[str, Any]:
        if has_cut(fields := self.model_dump(exclude_unset=True)):
            raise ToolError(
                "The evaluator still has a [cut …] mark. Put in what read_more gives, or leave that field out."
            )
        return fields | ({"type": self.type} if is_whole else {})


def _definition(row: dict[str, Any]) -> dict[str, Any]:
    """In the form in which the other tools take it."""
    return brief(row | {"modelConfig": row.get("modelConfig") or row.get("modelOptions")}, *Definition.model_fields)


def _state(row: dict[str, Any]) -> dict[str, Any]:
    return brief(row, "id", "name", "type", "active", "version", "pausedMessage")


class Evaluators(Tools):
    def _edited(self, edit: Definition | None, evaluator_id: str | None) -> dict[str, Any] | None:
        """The whole definition. The saved one supplies what an edit leaves out, as it does when the edit is saved."""
        if not (edit and evaluator_id):
            return edit.body() if edit else None
        changes, saved = edit.body(is_whole=False), _definition(self.get(f"{EVALUATORS}/{evaluator_id}"))
        return saved | changes if changes.get("type", saved["type"]) == saved["type"] else changes

    @tool(read_only=True)
    def read_guide(self, topic: Literal["contract", "conversations", "judges", "parameters", "filters"]) -> str:
        """evalhub's manual. Read "contract" before writing a code evaluator: what it gets, returns and may import."""
        name = {"parameters": "parameters-and-modules", "filters": "traces"}.get(topic, topic)
        text = files(__package__).joinpath("guides", f"{name}.md").read_text(encoding="utf-8")
        return text[text.index("## Filters") :].partition("\n## ")[0] if topic == "filters" else text

    @tool(read_only=True)
    def read_evaluators(
        self,
        evaluator_id: RowId | None = None,
        templates: Annotated[bool, Field(description="List the gallery's ready-made evaluators instead.")] = False,
        template: Annotated[str | None, Field(description="A template's slug.")] = None,
        language: Annotated[Literal["PYTHON", "TYPESCRIPT"], Field(description="Of the templates.")] = "PYTHON",
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> str:
        """Lists the project's evaluators, or the templates. With evaluator_id or template it gives that one's whole
        definition, in the form that test_run, preview_impact and save_evaluator take."""
        if evaluator_id:
            row = self.get(f"{EVALUATORS}/{evaluator_id}")
            rules = [place["evaluationRuleId"] for place in row["evaluationRuleAssignments"]]
            return self.answers.write(_state(row) | {"ruleIds": rules, "evaluator": _definition(row)})
        if not (templates or template):
            page = self.get(EVALUATORS, limit=limit, cursor=cursor)
            return self.answers.write(
                [_state(row) | brief(row, "description") for row in page["data"]], next_page(page)
            )
        gallery = {
            row["slug"]: row["evaluator"]
            for row in self.get("/api/v1/templates")["data"]
            if row["evaluator"].get("sourceCodeLanguage", language) == language
        }
        if not template:
            rows = [{"slug": slug} | brief(row, "type", "description") for slug, row in gallery.items()]
            return self.answers.write(rows)
        if template not in gallery:
            raise ToolError(f"No template in {language} has this slug. Call with templates=true to list them.")
        return self.answers.write({"evaluator": _definition(gallery[template])})

    @tool(read_only=False)
    def test_run(
        self,
        evaluator: Definition | None = None,
        evaluator_id: RowId | None = None,
        observation_id: str | None = None,
        trace_id: str | None = None,
        session_id: str | None = None,
        context: Annotated[
            dict[str, Any] | None, Field(description='A made-up sample, such as {"observation": {"output": "Hi"}}.')
        ] = None,
        parameters: Parameters = None,
    ) -> str:
        """Runs an unsaved or a saved evaluator on one observation, trace, session or made-up context, and gives its
        scores, logs and error. No score is stored. Code is free, and a judge makes one paid call."""
        run = self.post(
            "/api/v1/test-runs",
            **given(evaluator=self._edited(evaluator, evaluator_id), evaluatorId=evaluator_id, parameters=parameters),
            **given(observationId=observation_id, traceId=trace_id, sessionId=session_id, context=context),
        )
        return self.answers.write(brief(run | {"calls": [*map(brief, run["calls"])]}, without=("id",)))

    @tool(read_only=False)
    def preview_impact(
        self,
        evaluator: Definition | None = None,
        evaluator_id: RowId | None = None,
        filter: Filter = None,
        target: Target | None = None,
        parameters: Parameters = None,
    ) -> str:
        """Runs an evaluator over the newest matching traffic, and gives its scores' distribution and its errors.
        With evaluator_id, evaluator needs only the fields to change, and it also lists the verdicts that the edit would
        change. Without a filter, a saved evaluator runs on its first rule's traffic. No score is stored. Code is free.
        A judge makes up to 20 paid calls, and as many again for its saved version."""
        impact = self.post(
            "/api/v1/impact-previews",
            **given(evaluator=self._edited(evaluator, evaluator_id), evaluatorId=evaluator_id, parameters=parameters),
            **given(filter=filter, target=target),
        )
        return self.answers.write(impact | {"scores": rounded(impact["scores"]), "changed": len(impact["changes"])})

    @tool(read_only=False, destructive=True)
    def save_evaluator(
        self,
        evaluator: Definition,
        evaluator_id: Annotated[RowId | None, Field(description="Change the given fields of this one.")] = None,
        note: Annotated[str, Field(description="For the version's history.")] = "",
    ) -> str:
        """Saves a new evaluator as INACTIVE, or a new version of one that is inactive. It never activates anything and
        refuses to change an active evaluator, so live traffic is untouched: save such an edit under a new name. The
        source must load and the test cases must pass. A judge's test cases are paid calls."""
        body = evaluator.body(is_whole=not evaluator_id) | {"note": note}
        if evaluator_id:
            row = self.call("PATCH", f"{EVALUATORS}/{evaluator_id}", json=body, params={"onlyIfInactive": True})
        else:
            row = self.post(EVALUATORS, **body, active=False)
        return self.answers.write(
            _state(row), "Saved as inactive. It runs on no live traffic until a person activates it in evalhub."
        )
