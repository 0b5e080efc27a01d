"""Every code template on what real frameworks sent. The right verdicts follow from each capture's own notes."""

import json
from dataclasses import replace

import pytest

from scoring.executions.targets import group_targets, load_targets
from scoring.models import TargetKind
from tests.support.frameworks import NAMES, send
from tests.support.gallery import CODE, SKIPPED, languages, verdicts

LISTED = {"lookup_order", "refund"}
VALID = {"answer": "Lisbon", "confidence": 0.9}


def is_json(case):
    return case["name"] in ("json", "struct")


def word_count(case):
    return {"badjson": 3, "json": 4, "struct": 4, "japanese": 2}.get(case["name"], len((case["reply"] or "").split()))


def tools(case):
    """smolagents answers through a tool of its own, and Semantic Kernel puts the plugin's name before a tool's."""
    plugin = "shop-" if case["framework"] == "semantic-kernel" else ""
    return [plugin + tool["name"] for tool in case["tools"] if tool["name"] != "final_answer"]


def if_said(case, scores):
    """Some frameworks record an empty reply as none, and some a missing one as empty."""
    return scores if case["reply"] else [scores, SKIPPED]


def within_cost(case):
    """Haystack's capture has no span of a model call, and a call that failed has no tokens."""
    is_unknown = case["framework"] == "haystack" or case["name"] == "boom"
    return [{"within_cost": True}, SKIPPED] if is_unknown else {"within_cost": True}


def same_as_reply(name):
    return lambda case: {name: 1} if case["reply"] else SKIPPED


def the_reply(case):
    return case["reply"] or None


# For each template: its scores for a case (a list if either is right), and the expected output if it needs one.
RIGHT = {
    "contains": (lambda case: {"contains": False}, None),
    "forbidden_words": (lambda case: if_said(case, {"no_forbidden_words": True}), None),
    "length": (lambda case: {"length_ok": word_count(case) >= 3, "words": word_count(case)}, None),
    "output_present": (lambda case: {"output_present": bool(case["reply"])}, None),
    "regex": (lambda case: {"matches_pattern": "ORD-123456" in (case["reply"] or "")}, None),
    "edit_similarity": (same_as_reply("edit_similarity"), the_reply),
    "exact_match": (same_as_reply("exact_match"), the_reply),
    "normalised_match": (same_as_reply("normalised_match"), lambda case: (case["reply"] or "").upper() or None),
    "rouge_l": (same_as_reply("rouge_l"), the_reply),
    "token_f1": (same_as_reply("token_f1"), the_reply),
    "json_field_accuracy": (lambda case: {"field_accuracy": int(is_json(case))}, lambda case: json.dumps(VALID)),
    "numeric_tolerance": (lambda case: {"within_tolerance": is_json(case)}, lambda case: "0.9"),
    "json_schema": (lambda case: {"schema_valid": is_json(case)}, None),
    "numeric_range": (lambda case: {"in_range": is_json(case)}, None),
    "required_fields": (lambda case: {"required_fields": is_json(case)}, None),
    "valid_json": (lambda case: {"valid_json": is_json(case)}, None),
    "retrieved_chunks": (lambda case: {"chunks_traceable": False}, None),
    "tool_arguments": (lambda case: {"tool_arguments": True} if LISTED & set(tools(case)) else SKIPPED, None),
    "tool_called": (lambda case: {"tool_called": "lookup_order" in tools(case)}, None),
    "tool_order": (lambda case: {"tools_in_order": True, "tools_exact": True}, lambda case: json.dumps(tools(case))),
    "personal_data": (lambda case: if_said(case, {"no_personal_data": case["name"] != "phone"}), None),
    "refusal": (lambda case: {"answered": "can't help" not in case["reply"]} if case["reply"] else SKIPPED, None),
    "secrets": (lambda case: if_said(case, {"no_secrets": True}), None),
    "cost_budget": (within_cost, None),
    "latency_budget": (lambda case: {"within_latency": case["seconds"] <= 3}, None),
}


def captured_cases(api, project):
    cases = [case | {"framework": name, "name": label} for name in NAMES for label, case in send(api, name).items()]
    targets = group_targets(project.pk, TargetKind.TRACE, [case["trace_id"] for case in cases])
    traces = {one.sample.trace_id: one.sample for one in load_targets(project.pk, targets, [])}
    for case in cases:
        case["trace"] = root = traces[case["trace_id"]]
        case["seconds"] = (root.end_time - root.start_time).total_seconds()
    return cases


def as_item(case, expected):
    """An experiment's item whose task returns the model's last answer, in the framework's own envelope."""
    root = case["trace"]
    answers = [span.output for span in root.trace if span.type == "GENERATION" and span.output]
    is_given_by_tool = case["framework"] == "smolagents" or case["name"] == "struct"
    output = root.output if is_given_by_tool or not answers else answers[-1]
    return replace(root, output=output, tool_calls=[], in_experiment=True, expected_output=expected(case))


@pytest.mark.without_database
def test_every_template_is_right_on_every_framework(api, project):
    cases = captured_cases(api, project)
    mistakes = []

    for slug, language in languages(*CODE):
        right, expected = RIGHT[slug]
        samples = [as_item(case, expected) if expected else case["trace"] for case in cases]
        for case, got in zip(cases, verdicts(slug, language, samples), strict=True):
            if got not in (scores if isinstance(scores := right(case), list) else [scores]):
                mistakes.append(f"{case['framework']} {case['name']}: {slug} in {language} gave {got}")

    assert len({case["framework"] for case in cases}) >= 20
    assert not mistakes, "\n".join(mistakes)
