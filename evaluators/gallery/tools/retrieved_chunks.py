# Where frameworks keep a chunk's fields.
HOLDERS = ["metadata", "meta", "kwargs", "node", "document"]


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    chunks = ctx.observation.output
    if isinstance(chunks, dict):
        chunks = chunks.get("chunks") or chunks.get("documents") or chunks.get("nodes")
    if not isinstance(chunks, list) or not chunks:
        return EvaluationResult(scores=[Score(name="chunks_traceable", value=False, comment="No list of chunks")])
    good = sum(all(has(chunk, name) for name in ctx.parameters["required_fields"]) for chunk in chunks)
    comment = f"{good} of {len(chunks)} chunks"
    return EvaluationResult(scores=[Score(name="chunks_traceable", value=good == len(chunks), comment=comment)])


def has(chunk, name: str) -> bool:
    if not isinstance(chunk, dict):
        return False
    # LangChain's serialised objects have their class as their `id`, and LlamaIndex writes `id_`.
    is_here = "lc" not in chunk and any(chunk.get(key) not in (None, "") for key in (name, f"{name}_"))
    return is_here or any(has(chunk.get(holder), name) for holder in HOLDERS)
