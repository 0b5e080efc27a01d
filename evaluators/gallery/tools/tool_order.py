def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    expected = tool_names(ctx.experiment and ctx.experiment.item_expected_output)
    if expected is None:
        return EvaluationResult(scores=[], skipped="There is no expected list of tool names.")
    # Tools through which a framework hands over its answer. They count only where the expected list names them.
    ignored = ctx.parameters["ignored_tools"]
    called = [run.name for run in ctx.trajectory if run.name in expected or run.name not in ignored]
    comment = " → ".join(called[:100]) or "No tool was called"
    remaining = iter(called)
    return EvaluationResult(
        scores=[
            Score(name="tools_in_order", value=all(name in remaining for name in expected), comment=comment),
            Score(name="tools_exact", value=called == expected),
        ]
    )


def tool_names(expected) -> list[str] | None:
    """From a list of names or of objects that have one. The list may stand under `tools`."""
    tools = expected.get("tools") if isinstance(expected, dict) else expected
    if not isinstance(tools, list):
        return None
    names = [tool.get("name") if isinstance(tool, dict) else tool for tool in tools]
    return names if all(isinstance(name, str) for name in names) else None
