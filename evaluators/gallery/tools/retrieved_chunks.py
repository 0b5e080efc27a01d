REQUIRED = ["id", "source"]


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    chunks = ctx.observation.output
    if isinstance(chunks, dict):
        chunks = chunks.get("chunks") or chunks.get("documents")
    if not isinstance(chunks, list) or not chunks:
        return EvaluationResult(scores=[Score(name="chunks_traceable", value=False, comment="No list of chunks")])
    good = sum(map(is_traceable, chunks))
    comment = f"{good} of {len(chunks)} chunks"
    return EvaluationResult(scores=[Score(name="chunks_traceable", value=good == len(chunks), comment=comment)])


def is_traceable(chunk) -> bool:
    if not isinstance(chunk, dict):
        return False
    metadata = chunk["metadata"] if isinstance(chunk.get("metadata"), dict) else {}
    return all(any(place.get(name) not in (None, "") for place in (chunk, metadata)) for name in REQUIRED)
