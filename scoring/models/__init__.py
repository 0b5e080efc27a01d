from .batches import Batch, BatchItem, BatchStep
from .executions import Execution, GateState, JudgeCall, Lane, TargetKind, TestRun, Wait, Worker
from .scores import Score, ScoreConfig

__all__ = [
    "Batch",
    "BatchItem",
    "BatchStep",
    "Execution",
    "GateState",
    "JudgeCall",
    "Lane",
    "Score",
    "ScoreConfig",
    "TargetKind",
    "TestRun",
    "Wait",
    "Worker",
]
