import json


def evaluate(ctx: EvaluationContext) -> EvaluationResult:
    if ctx.experiment is None or ctx.experiment.item_expected_output is None:
        return EvaluationResult(scores=[], skipped="There is no expected output.")
    # Compared as JSON, since to Python true equals 1.
    output = json.dumps(ctx.observation.output, sort_keys=True)
    expected = json.dumps(ctx.experiment.item_expected_output, sort_keys=True)
    return EvaluationResult(scores=[Score(name="exact_match", value=output == expected)])
