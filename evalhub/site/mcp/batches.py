"""Tools that score past traffic, and compare experiments' runs."""

import secrets
import time
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from .answers import brief, next_page, rounded
from .tools import EVALUATORS, Cursor, Filter, Limit, RowId, Target, Tools, given, tool

_BATCHES = "/api/v1/batches"
_ERRORS_SHOWN = 5
_POLL_SECONDS = 0.5
Time = Annotated[str | None, Field(description="In ISO 8601, such as 2026-03-14T09:30:00Z.")]
Limits = Annotated[list[str] | None, Field(description="Each is SCORE=VALUE.")]


class _Estimate(NamedTuple):
    body: dict[str, Any]
    versions: list[int]


class Batches(Tools):
    @cached_property
    def _estimated(self) -> dict[str, _Estimate]:
        """Each batch whose size the agent has seen."""
        return {}

    def _versions(self, evaluator_ids: list[str]) -> list[int]:
        return [self.get(f"{EVALUATORS}/{pk}")["version"] for pk in evaluator_ids]

    @tool(read_only=True)
    def estimate_batch(
        self,
        evaluator_ids: list[RowId],
        filter: Filter = None,
        target: Target = "observation",
        run_ids: Annotated[
            list[str] | None, Field(description="Score these experiments' runs. The scores count in their verdicts.")
        ] = None,
        from_time: Time = None,
        to_time: Time = None,
        sampling: Annotated[float, Field(ge=0, le=1)] = 1,
        limit: Annotated[int | None, Field(ge=1, description="At most this many of the newest targets.")] = None,
        rerun: Annotated[bool, Field(description="Run again where there is a result already.")] = False,
    ) -> str:
        """The first step of a batch, which runs saved evaluators, active or not, over past traffic. Gives its size,
        each judge's expected cost in US dollars, and the estimate_id that start_batch needs. It starts nothing."""
        body = given(evaluatorIds=evaluator_ids, filter=filter, target=target, sampling=sampling, limit=limit)
        body |= given(fromStartTime=from_time, toStartTime=to_time, rerun=rerun, experimentIds=run_ids)
        versions = self._versions(evaluator_ids)
        estimate = self.post(f"{_BATCHES}/estimate", **body)
        if not estimate["targets"]:
            return self.answers.write(estimate, "Nothing matches, so there is nothing to start.")
        # Traffic that arrives in the meantime cannot make it larger than what was shown.
        self._estimated[estimate_id := secrets.token_hex(4)] = _Estimate(
            body | {"limit": estimate["targets"]}, versions
        )
        paid = "Judges cost money. Tell the user the size and the cost, and ask first. " if estimate["judges"] else ""
        reuse = "These are upper bounds: a result that this version has already is reused, free of charge."
        return self.answers.write(
            rounded(estimate),
            "" if rerun else reuse,
            f'{paid}To start it, call start_batch with estimate_id="{estimate_id}".',
        )

    @tool(read_only=False)
    def start_batch(self, estimate_id: str) -> str:
        """Starts the batch that estimate_batch described, once, and no larger than estimated. It stores scores, and
        judges cost money. An inactive evaluator's scores stay out of alerts and the overview, and out of the verdicts
        of runs that run_ids did not name."""
        seen = self._estimated.get(estimate_id)
        if seen and self._versions(seen.body["evaluatorIds"]) != seen.versions:
            raise ToolError("An evaluator was edited after this estimate. Call estimate_batch again.")
        # It is used up only now that the server has answered. A start whose answer is lost may still have happened.
        if (estimate := self._estimated.pop(estimate_id, None)) is None:
            raise ToolError("This estimate is unknown or was used already. Call estimate_batch first.")
        return self.answers.write(brief(self.post(_BATCHES, **estimate.body)), "Call follow_batch with its id.")

    @tool(read_only=True)
    def follow_batch(
        self,
        batch_id: RowId,
        wait_seconds: Annotated[float, Field(ge=0, le=50, description="Wait this long for it to finish.")] = 10,
    ) -> str:
        """A batch's progress, its scores so far, and its newest errors."""
        deadline = time.monotonic() + wait_seconds
        while not (batch := self.get(f"{_BATCHES}/{batch_id}"))["finishedAt"] and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        results = rounded(self.get(f"{_BATCHES}/{batch_id}/results")["data"])
        failed = self.get("/api/v1/executions", batchId=batch_id, status="ERROR", limit=_ERRORS_SHOWN)["data"]
        errors = [brief(row, "evaluatorId", "observationId", "traceId", "error", "logs") for row in failed]
        finished = "find_failures with the evaluator_id and with_trials=true shows what failed."
        hint = finished if batch["finishedAt"] else "It is not finished."
        return self.answers.write(brief(batch | {"results": results, "newestErrors": errors}), hint)

    @tool(read_only=False, destructive=True)
    def cancel_batch(self, batch_id: RowId) -> str:
        """Stops a running batch. The scores that it has stored stay."""
        return self.answers.write(brief(self.post(f"{_BATCHES}/{batch_id}/cancel")))


class Runs(Tools):
    @tool(read_only=True)
    def list_runs(
        self, dataset: str | None = None, name: str | None = None, limit: Limit = 10, cursor: Cursor = None
    ) -> str:
        """Lists experiments' runs, the newest first, with their ids, item counts and mean scores."""
        page = self.get("/api/v1/experiments", datasetName=dataset, name=name, limit=limit, cursor=cursor)
        return self.answers.write(rounded([*map(_run, page["data"])]), next_page(page))

    @tool(read_only=True)
    def compare_runs(
        self,
        baseline_id: str,
        candidate_id: str,
        lower_is_better: Annotated[list[str] | None, Field(description="Scores' names.")] = None,
        minimum: Limits = None,
        max_drop: Limits = None,
    ) -> str:
        """Compares two runs item by item: for each score, both means, how many items improved and regressed, and
        whether the difference is significant. changedItems has up to five of each kind per score, the largest changes
        first, with trace ids for read_trace. The verdict is the one that `evalhub gate` gives."""
        query = given(lowerIsBetter=lower_is_better, min=minimum, maxDrop=max_drop)
        found = self.get("/api/v1/experiments/compare", baseline=baseline_id, candidate=candidate_id, **query)
        found |= {side: _run(found[side]) for side in ("baseline", "candidate")}
        return self.answers.write(rounded(brief(found | {"scores": [*map(brief, found["scores"])]})))


def _run(row: dict[str, Any]) -> dict[str, Any]:
    scores = [brief(score, "name", "n", "mean") for score in row["scores"]]
    keys = ("id", "name", "ranOn", "createdAt", "isRunning", "stopped", "items", "scores", "runScores", "cost")
    return brief(row | {"scores": scores}, *keys)
