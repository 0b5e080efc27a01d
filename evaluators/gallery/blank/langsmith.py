def perform_eval(run: Run, example: Example | None) -> dict:
    scores = {"has_output": any(run["outputs"].values())}
    if example:
        scores["exact_match"] = run["outputs"] == example["outputs"]
    return scores
