from .batches import Batch, BatchItem
from .executions import Execution, Lane, TargetKind, TestRun, Worker
from .scores import Score, ScoreConfig

__all__ = ["Batch", "BatchItem", "Execution", "Lane", "Score", "ScoreConfig", "TargetKind", "TestRun", "Worker"]
