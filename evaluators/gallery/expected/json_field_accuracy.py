def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    if not isinstance(ctx.experiment.item_expected_output, dict) or not ctx.experiment.item_expected_output:
        return EvaluationResult(scores=[], skipped="The expected output is not an object with fields.")
    expected, output = leaves(ctx.experiment.item_expected_output), leaves(ctx.observation.output)
    wrong = [".".join(path) for path, value in expected.items() if path not in output or output[path] != value]
    comment = f"Wrong: {', '.join(wrong)}" if wrong else None
    return EvaluationResult(
        scores=[Score(name="field_accuracy", value=1 - len(wrong) / len(expected), comment=comment)]
    )


def leaves(value, path=()) -> dict:
    if not isinstance(value, dict) or not value:
        return {path: value}
    return {where: leaf for key, item in value.items() for where, leaf in leaves(item, (*path, key)).items()}
