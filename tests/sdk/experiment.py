"""An experiment on Langfuse's Python SDK, of any version. The test gives it the server's address and keys."""

import os

from langfuse import Evaluation, Langfuse

langfuse = Langfuse(base_url=os.environ["LANGFUSE_BASE_URL"])


def repeat(outputs):
    """Runs France and Peru once for each output."""
    items = [item for item in langfuse.get_dataset("geo/capitals v1").items if item.input["country"] != "Chad"]
    left = {item.id: list(outputs) for item in items}
    langfuse.run_experiment(
        name="quiz",
        run_name="repeated",
        data=items * len(outputs),
        task=lambda *, item, **_: left[item.id].pop() and item.expected_output,
    )
    langfuse.flush()


if os.environ.get("AGAIN"):
    repeat([True])
    raise SystemExit

langfuse.create_dataset(name="geo/capitals v1")
for country, capital in {"France": "Paris", "Peru": "Lima", "Chad": "N'Djamena"}.items():
    langfuse.create_dataset_item(
        dataset_name="geo/capitals v1", input={"country": country}, expected_output=capital, metadata={"level": 2}
    )
langfuse.create_prompt(name="team/ask", prompt="Capital of {{country}}?", labels=["production"])
assert langfuse.get_prompt("team/ask").compile(country="Peru") == "Capital of Peru?"


def task(*, item, **kwargs):
    country = (item["input"] if isinstance(item, dict) else item.input)["country"]
    return {"France": "Paris", "Peru": "Cusco"}[country]


options = {
    "task": task,
    "evaluators": [lambda *, output, **kwargs: Evaluation(name="length", value=len(output))],
    "run_evaluators": [lambda *, item_results, **kwargs: Evaluation(name="answered", value=len(item_results))],
}
langfuse.get_dataset("geo/capitals v1").run_experiment(name="quiz", run_name="on dataset", **options)
langfuse.run_experiment(
    name="quiz", run_name="local", data=[{"input": {"country": "France"}, "expected_output": "Paris"}] * 2, **options
)
repeat([True, False, False, False, False])
