"""Tools that find what is failing, and read it."""

import json
from typing import Annotated, Literal

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from .answers import brief, next_page, rounded
from .tools import Cursor, Filter, Limit, RowId, Tools, given, tool

Period = Literal["1h", "24h", "7d", "30d", "90d", "180d"]
WithTrials = Annotated[bool, Field(description="Also count experiments and inactive evaluators.")]

_EXAMPLES = 3
# An input or an output may have megabytes, and the API sends it whole.
_MAX_WITH_CONTENT = 5
_OF_OBSERVATION = (
    *("id", "traceId", "parentObservationId", "sessionId", "userId", "name", "type", "startTime", "latency"),
    *("level", "statusMessage", "model", "totalCost"),
)


class Traffic(Tools):
    @tool(read_only=True)
    def list_scores(
        self, period: Period = "7d", with_trials: WithTrials = False, limit: Limit = 20, cursor: Cursor = None
    ) -> str:
        """Start here. Lists the project's scores, each with its count, its mean now and in the period before, what
        counts as failing, and how many failed. `errors` and `skipped` are evaluations that gave no score.
        With with_trials, each evaluator has rows of its own."""
        page = self.get("/api/v1/score-summaries", period=period, withTrials=with_trials, limit=limit, cursor=cursor)
        hint = "" if page["data"] else "No scores. Try a longer period or with_trials, or find_observations."
        return self.answers.write(rounded([*map(brief, page["data"])]), next_page(page), hint)

    @tool(read_only=True)
    def find_failures(
        self,
        name: Annotated[str, Field(description="A score's name.")],
        period: Period = "7d",
        source: Literal["EVAL", "API", "ANNOTATION"] | None = None,
        variant: str | None = None,
        with_trials: WithTrials = False,
        evaluator_id: Annotated[RowId | None, Field(description="Only the scores that this one gave.")] = None,
        side: Annotated[Literal["low", "high"] | None, Field(description="Which values fail.")] = None,
        cutoff: Annotated[float | None, Field(description="A number beyond this fails.")] = None,
        labels: Annotated[list[str] | None, Field(description="The failing labels of a categorical score.")] = None,
        segment: Annotated[str | None, Field(description="List one segment's failures: field=value.")] = None,
        limit: Limit = 10,
        cursor: Cursor = None,
    ) -> str:
        """Why a score fails, and where. Gives the causes (segments that fail significantly more than the rest, groups
        of comments, themes of the questions, a dip in time) and the newest failing scores, with ids for read_trace.
        With a segment or a cursor it gives only failing scores."""
        query = given(name=name, period=period, source=source, variant=variant, withTrials=with_trials)
        query |= given(side=side, cutoff=cutoff, fails=labels, evaluatorId=evaluator_id)
        page = self.get("/api/v1/score-failures", **query, segment=segment, limit=limit, cursor=cursor)
        data = {"newestFailures": [brief(row, "value", "comment", "subject", "timestamp") for row in page["data"]]}
        if segment or cursor:
            return self.answers.write(data, next_page(page))
        causes = self.get("/api/v1/score-causes", **query)
        for group in (*causes["comments"], *causes["themes"]):
            group |= {key: group[key][:_EXAMPLES] for key in ("examples", "observationIds") if key in group}
        causes["segments"] = [brief(one, without=("tested",)) for one in causes["segments"]]
        hint = ""
        if not causes["n"]:
            hint = "This period has no such score that can fail. list_scores has the names."
            hint += "" if with_trials else " Those of experiments and inactive evaluators need with_trials=true."
        elif len(causes["evaluatorIds"]) > 1:
            hint = "Several evaluators give this score, and are counted together. Pass evaluator_id for one of them."
        return self.answers.write(rounded(brief(causes)) | data, next_page(page), hint)

    @tool(read_only=True)
    def find_observations(
        self,
        filter: Filter = None,
        trace_id: str | None = None,
        observation_id: str | None = None,
        with_content: Annotated[bool, Field(description="Add input, output and metadata, for 5 at a time.")] = False,
        limit: Limit = 20,
        cursor: Cursor = None,
    ) -> str:
        """Lists observations (spans), the newest first: those of a trace, or those that match a filter. With
        with_content it shows their raw input, output and metadata, which is what an evaluator reads."""
        one = [{"type": "string", "column": "id", "operator": "=", "value": observation_id}] if observation_id else []
        page = self.get(
            "/api/public/v2/observations",
            filter=json.dumps([*(filter or []), *one]),
            traceId=trace_id,
            fields="basic,model,usage,metrics" + ",io,metadata" * with_content,
            limit=min(limit, _MAX_WITH_CONTENT) if with_content else limit,
            cursor=cursor,
        )
        content = ("input", "output", "metadata") if with_content else ()
        rows = [brief(row, *_OF_OBSERVATION) | {key: row[key] for key in content} for row in page["data"]]
        return self.answers.write(rows, next_page(page))

    @tool(read_only=True)
    def read_trace(
        self,
        trace_id: str | None = None,
        session_id: str | None = None,
        observation_id: str | None = None,
        view: Literal["conversation", "trajectory", "scores"] = "conversation",
        offset: Annotated[int, Field(description="How many to skip. -10 gives the last ten messages or tools.")] = 0,
        limit: Limit = 20,
    ) -> str:
        """Reads a trace, a session or one observation as an evaluator gets it, whichever framework sent it: its
        conversation (each message once, oldest first), its trajectory (each tool's arguments and result), or the
        scores that it has."""
        ids = given(traceId=trace_id, sessionId=session_id, observationId=observation_id)
        if not any(ids.values()):
            raise ToolError("Give trace_id, session_id or observation_id.")
        path = "target-scores" if view == "scores" else view
        part = self.get(f"/api/v1/{path}", **ids, offset=offset, limit=limit)
        unwanted = ("id", "projectId", "environment", "createdAt", "updatedAt", "configId")
        # That a tool gave an empty result is worth knowing.
        rows = part["data"] if view == "trajectory" else [brief(row, without=unwanted) for row in part["data"]]
        for row in rows:
            if row.get("isError") is False:
                del row["isError"]
        end = part["offset"] + len(rows)
        rest = f"For more, call again with offset={end}." if end < part["total"] else ""
        return self.answers.write({"total": part["total"], "offset": part["offset"], view: rows}, rest)

    @tool(read_only=True)
    def read_more(self, ref: str, offset: Annotated[int, Field(ge=0, description="In characters.")] = 0) -> str:
        """Reads a text or a list that another answer cut short with a mark such as [cut 1a2b3c4d-1], in parts."""
        return self.answers.more(ref, offset)
