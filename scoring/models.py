from scoring.batches.models import Batch, BatchAssignment, BatchChunk, BatchItem
from scoring.executions.judge_calls import JudgeCall
from scoring.executions.models import (
    Execution,
    GateCondition,
    GateState,
    Lane,
    SkipCause,
    StoredOverrides,
    TargetKind,
    TestRun,
    WantedBy,
    Worker,
)
from scoring.scores.models import Score, ScoreConfig

__all__ = [
    "Batch",
    "BatchAssignment",
    "BatchChunk",
    "BatchItem",
    "Execution",
    "GateCondition",
    "GateState",
    "JudgeCall",
    "Lane",
    "Score",
    "ScoreConfig",
    "SkipCause",
    "StoredOverrides",
    "TargetKind",
    "TestRun",
    "WantedBy",
    "Worker",
]
