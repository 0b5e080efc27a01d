def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    required = ctx.parameters["required_arguments"]
    for tool, names in required.items():
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f'The parameter required_arguments must give {tool} a list of names, such as ["id"].')
    runs = [run for run in ctx.trajectory if run.name in required]
    if not runs:
        return EvaluationResult(scores=[], skipped="None of the listed tools was called.")
    missing = []
    for run in runs:
        arguments = run.arguments if isinstance(run.arguments, dict) else {}
        # How a decorator records the arguments of a function.
        if arguments.keys() == {"args", "kwargs"} and isinstance(arguments["kwargs"], dict):
            if arguments["args"]:
                return EvaluationResult(scores=[], skipped=f"The arguments of {run.name} were recorded without names.")
            arguments = arguments["kwargs"]
        missing += [f"{run.name}.{name}" for name in required[run.name] if arguments.get(name) is None]
    comment = f"Missing: {', '.join(missing)}" if missing else None
    return EvaluationResult(scores=[Score(name="tool_arguments", value=not missing, comment=comment)])
