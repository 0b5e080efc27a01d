"""Every URL and admin action, as each kind of person who must not get through. A new URL must be entered here."""

import json
import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from evalhub.projects.models import Role
from evalhub.projects.services import create_project
from evaluators.models import Module
from scoring.experiments.models import Judging
from tests.support.everything import MARK

# Each page's name, the roles that GET and POST need (Viewer, Editor, Owner, Administrator, or - for nobody), and
# what fills its address.
PAGES = """
index VV; login VV; logout -V; password_change VV; password_change_done V-; jsi18n V-; app_list VV
trace V- trace; sessions V-; traces_observation_changelist VV; filter_values V-; export_observations V- csv
project_settings VO; new_project AA; delete_project OO; projects_auditentry_changelist OO
projects_apikey_changelist OO; projects_apikey_add OO; projects_membership_changelist VV; projects_membership_add OO
projects_membership_change VO member; projects_membership_delete OO member; projects_membership_history VV member
auth_user_changelist AA; auth_user_add AA; auth_user_history AA user; auth_user_delete AA user; auth_user_change AA user
auth_user_password_change AA user
llm_connection_changelist VV; llm_connection_add EE; llm_connection_change VE connection
llm_connection_delete EE connection; llm_connection_history VV connection
llm_modelprice_changelist VV; llm_modelprice_add EE; llm_modelprice_change VE price; llm_modelprice_delete EE price
llm_modelprice_history VV price; reprice EE; stop_repricing -E
llm_prompt_changelist VV; llm_prompt_add EE; llm_prompt_change VE prompt; relabel_prompt -E prompt; llm_prompt_delete EE prompt
datasets_dataset_changelist VV; datasets_dataset_add EE; import_dataset EE; preview_import -E; collect_items EE
datasets_dataset_change VE dataset; datasets_dataset_delete EE dataset; datasets_dataset_history VV dataset
dataset_runs V- dataset; dataset_versions V- dataset; dataset_evaluators VE dataset; export_dataset V- dataset csv
datasets_item_changelist VV; datasets_item_add EE; datasets_item_change VE item; datasets_item_delete EE item
evaluators_evaluator_changelist VV; evaluators_evaluator_add EE; editor_samples V-; editor_test -E; editor_impact -E
editor_agreement -E; editor_cases -E; editor_assistance -E; editor_completions -E; editor_format_source -E; editor_pasted -E
editor_prompt -E; evaluators_evaluator_change VE judge; evaluator_versions V- evaluator; restore_version -E evaluator 1
set_evaluator_state -E evaluator; dismiss_missed -E evaluator; attach_evaluator -E evaluator; clone_evaluator -E evaluator
evaluators_evaluator_delete EE evaluator; evaluators_evaluator_history VV evaluator
editor_imports -E; evaluators_module_changelist VV; evaluators_module_add EE; evaluators_module_change VE module
evaluators_module_delete EE module; evaluators_module_history VV module; module_impact -E
rules_rule_changelist VV; rules_rule_add EE; preview_rule VV; rules_rule_change VE rule; rule_counts V- rule; clone_rule -E rule
rules_rule_delete EE rule; rules_rule_history VV rule
scoring_batch_changelist VV; scoring_batch_add EE; estimate_batch -E; scoring_batch_change VE batch; batch_results V- batch
cancel_batch -E batch; retry_batch -E batch; batch_progress V- batch; scoring_batch_history VV batch
scoring_execution_changelist VV; scoring_execution_change VE execution; retry_execution -E execution
scoring_testrun_changelist VV; scoring_testrun_change VE test_run; scoring_score_changelist VV
scoring_scoreconfig_changelist VV; scoring_scoreconfig_add EE; scoring_scoreconfig_change VE config
scoring_scoreconfig_history VV config
experiments_experiment_changelist VV; experiments_experiment_add EE; estimate_experiment -E; set_score_direction -E
cancel_experiment -E experiment; retry_experiment -E experiment; experiment_results V-; experiments_experiment_change V- experiment
experiments_experiment_delete EE experiment; experiments_experiment_history VV experiment
dataset_run V- dataset run; start_judging EE; change_judging -E judging; correct_experiment_headers EE application_run
review_queue_changelist VV; review_queue_add EE; collect_for_review EE; annotate VE; review_item VE review_item
correct_output -E review_item; pin_reviewed -E review_item; review_queue_change V- queue; start_review -E queue
narrow_true_rate -E; queue_settings EE queue; review_queue_delete EE queue; review_queue_history VV queue
causes V-; cause_themes VE
analytics V-; calibration V-; analytics_dashboard_changelist VV; pin_chart -E; analytics_dashboard_change V- dashboard
unpin_chart -E dashboard; dashboard_settings EE dashboard; analytics_dashboard_delete EE dashboard
analytics_dashboard_history VV dashboard
alerts_alert_changelist VV; alerts_alert_add EE; preview_alert -V; alerts_alert_change VE alert; alerts_alert_delete EE alert
alerts_alert_history VV alert
alerts_channel_changelist VV; alerts_channel_add EE; alerts_channel_change VE channel; test_channel -E channel
alerts_channel_delete EE channel; alerts_channel_history VV channel; enable_channel -E channel
session V- private; dataset_item V- dataset i1; comment_on_prompt -E prompt; media V- media
masking OO; masking_preview -O; erase_user OO; erasure_progress O-; sign_on V-; sign_on_callback V-
"""
# Each endpoint, with what fills it. A star marks those that an ingestion key may use, and two those that need no key.
ENDPOINTS = """
public/health**; public/ready**; schema**; docs**; public/otel/v1/traces*; /v1/traces*; public/projects*; public/ingestion*
public/scores*; public/scores/{s1}; public/v2/scores; public/v2/scores/{s1}; public/v3/scores; public/score-configs
public/score-configs/{config}; public/v2/observations; public/traces; public/traces/{trace}; public/v2/datasets
public/v2/datasets/{d1}; public/dataset-items; public/dataset-items/{i1}; public/dataset-run-items; public/datasets/{d1}/runs
public/datasets/{d1}/runs/{r1}; public/experiments; public/experiment-items; public/v2/prompts; public/v2/prompts/{p1}
public/v2/prompts/{p1}/versions/{1}; public/llm-connections; public/llm-connections/{connection}; public/v2/evaluators
public/v2/evaluators/{evaluator}; public/v2/evaluators/{evaluator}/versions; public/v2/evaluation-rules
public/v2/evaluation-rules/{rule}; v1/test-runs; v1/impact-previews; v1/batches; v1/batches/{batch}; v1/batches/{batch}/cancel
v1/batches/{batch}/retry; v1/dataset-imports; v1/datasets/{d1}/evaluators; v1/experiments; v1/experiments/compare
v1/score-analytics; v1/calibration; v1/metrics; v1/executions; v1/executions/{execution}; v1/observations/{span}/explanation
v1/templates; public/models; public/models/{model}; v1/checks; v1/modules; v1/modules/{text}; v1/true-rate; v1/score-causes
v1/experiments/verdict; v1/experiments/find; v1/pairwise-judgings; v1/pairwise-judgings/estimate; v1/pairwise-judgings/{judging}
v1/pairwise-judgings/{judging}/items; v1/pairwise-judgings/{judging}/cancel; public/otel/v1/logs*; /v1/logs*
public/observations; public/observations/{span}; public/sessions; public/sessions/{private}; public/metrics; public/v2/metrics
public/comments; public/comments/{comment}; public/annotation-queues; public/annotation-queues/{queue}
public/annotation-queues/{queue}/assignments; public/annotation-queues/{queue}/items
public/annotation-queues/{queue}/items/{review_item}; public/media*; public/media/{media}*; public/media-files/{token}**
public/v3/prompts; public/unstable/evaluators; public/unstable/evaluators/{evaluator}; public/unstable/evaluation-rules
public/unstable/evaluation-rules/{rule}; v1/erasures; v1/erasures/preview; v1/erasures/{erasure}
v1/conversation; v1/trajectory; v1/target-scores; v1/score-summaries; v1/score-failures; v1/batches/{batch}/results
v1/batches/estimate
"""
KNOWN_PAGES = {name: (roles, fillers) for name, roles, *fillers in map(str.split, re.split("[;\n]", PAGES.strip()))}
KNOWN_ENDPOINTS = {
    ("/api/" * (entry[0] != "/") + entry.rstrip("*")): entry.count("*")
    for entry in re.split(r"[;\s]+", ENDPOINTS.strip())
}


def walk(patterns, prefix="/"):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from walk(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield pattern, prefix + str(pattern.pattern)


ROUTES = {pattern.name: route for pattern, route in walk(get_resolver().url_patterns) if pattern.name}


def stored(project):
    """Every row of the project, and every user."""
    rows = []
    for model in apps.get_models():
        paths = [f"{field.name}__project" for field in model._meta.fields if hasattr(field.related_model, "project")]
        lookup = "project" if hasattr(model, "project") else "pk" if model is type(project) else next(iter(paths), None)
        rows.append(list(model.objects.filter(**{lookup: project.pk}).order_by("pk").values_list()) if lookup else None)
    return rows, list(apps.get_model("auth.User").objects.order_by("pk").values_list())


@pytest.fixture
def ids(project, everything, api, editor, work):
    api.call("PUT", "/api/v1/modules/text", {"language": "PYTHON", "sourceCode": f"WORD = '{MARK}'\n"})
    request_rule = api.rule(everything["evaluator"], name=f"{MARK} guard", target="request")
    second = {"kind": "prompt", "name": "r2", "dataset": everything["dataset"], "prompt": everything["prompt"]}
    editor.post("/project/shop/experiments/experiment/add/", second)
    work()
    other = project.experiments.get(name="r2")
    api.call("POST", "/api/v1/pairwise-judgings", {"baseline": everything["run"], "candidate": other.public_id})
    work()
    project.experiments.filter(pk=other.pk).update(kind=other.Kind.ENDPOINT)
    more = {"request_rule": request_rule, "application_run": other.pk, "other_run": other.public_id}
    more["erasure"] = api.call("POST", "/api/v1/erasures", {"userId": "nobody"})["id"]
    work()
    rows = {
        "module": Module.objects,
        "judging": Judging.objects,
        "key": project.keys,
        "member": project.memberships,
        "price": project.model_prices,
        "item": project.datasets.get().active_items(),
        "experiment": project.experiments,
        "observation": project.observations,
    }
    return (
        everything
        | more
        | {name: manager.order_by("pk").first().pk for name, manager in rows.items()}
        | {"user": project.memberships.first().user_id}
    )


def visits(ids, slug, *, each_alone=False):
    """Each page with each method, carrying the project's ids in every parameter that some page reads.

    With `each_alone`, lists and new forms also get each parameter by itself, since one wrong id can hide another.
    """
    names = {
        name: ids[name]
        for name in ("evaluator", "rule", "dataset", "prompt", "experiment", "observation", "batch", "queue", "module")
    }
    query = names | {
        "ids": ids["observation"],
        "baseline": ids["run"],
        "template": "blank",
        "column": "name",
        "reference": "ok",
        "candidate": ids["other_run"],
    }
    form = query | {
        "evaluators": ids["evaluator"],
        "configs": ids["config"],
        "channels": ids["channel"],
        "name": "x",
        "target": "observation",
        "sampling": 100,
    }
    form |= {
        "language": "PYTHON",
        "source": "def evaluate(ctx): print(ctx)",
        "origin": "stored",
        "confirmed": "",
        "rows": ids["item"],
        "kind": "prompt",
    }
    for name, (roles, fillers) in KNOWN_PAGES.items():
        if name in ("login", "logout", "sign_on", "sign_on_callback", "app_list"):
            continue
        path = f"/project/{slug}" + re.sub("<[^>]+>", "{}", ROUTES[name]).format(
            *(ids.get(one, one) for one in fillers)
        )
        # Unfold takes a posted "dataset" for its own, and only redirects.
        posted = {key: value for key, value in form.items() if key != "dataset" or "auth_user" not in name}
        alone = query.items() if each_alone and ("add" in name or "changelist" in name) else ()
        for given in [{}, query, *({key: value} for key, value in alone)]:
            yield name, roles[0], "get", path, given
        yield (
            name,
            roles[1],
            "post",
            path + "?" + "&".join(f"{key}={value}" for key, value in query.items() if "changelist" not in name),
            posted,
        )
    for model, model_admin in admin.site._registry.items():
        for action in model_admin.actions or ():
            chosen = {
                "action": action,
                "_selected_action": list(model.objects.values_list("pk", flat=True)),
                "confirmed": "",
                "index": 0,
            }
            role = "O" if getattr(model_admin, "view_role", None) == Role.OWNER else "V"
            yield action, role, "post", f"/project/{slug}/{model._meta.app_label}/{model._meta.model_name}/", chosen


def calls(ids):
    body = {
        "evaluatorId": ids["evaluator"],
        "evaluatorIds": [ids["evaluator"]],
        "observationId": ids["span"],
        "name": "x",
        "datasetName": "d1",
        "datasetItemId": "i1",
    }
    body |= {
        "evaluatorAssignments": [{"evaluatorId": ids["evaluator"]}],
        "traceIds": [ids["trace"]],
        "runName": "r1",
        "traceId": ids["trace"],
        "newLabels": ["x"],
        "ruleId": ids["request_rule"],
        "baseline": ids["run"],
        "candidate": ids["other_run"],
        "objectId": ids["trace"],
        "objectType": "TRACE",
        "content": "x",
        "userId": ids["user"],
    }
    metrics = {
        "view": "observations",
        "dimensions": [{"field": "name"}],
        "metrics": [{"measure": "count", "aggregation": "count"}],
        "fromTimestamp": "2000-01-01T00:00:00Z",
        "toTimestamp": "2100-01-01T00:00:00Z",
    }
    # An endpoint refuses a parameter that it does not read, so each query holds only those that belong together.
    queries = {
        "experiments/": [{"baseline": ids["run"], "candidate": ids["other_run"]}, {"candidate": ids["run"]}],
        "dataset-run-items": [{"datasetId": ids["dataset"], "runName": "r1"}],
        "experiment": [{"datasetId": ids["dataset"]}],
        "metrics": [{"query": json.dumps(metrics)}],
        "v1/score-": [{"name": "ok"}],
        **{f"v1/{name}": [{"name": "ok", "reference": "ok"}] for name in ("calibration", "true-rate")},
        **{f"v1/{name}": [{"traceId": ids["trace"]}] for name in ("conversation", "trajectory", "target-scores")},
    }
    for template, stars in KNOWN_ENDPOINTS.items():
        path = re.sub(r"\{(\w+)\}", lambda found: str(ids.get(found[1], found[1])), template)
        for query in [{}, *(query for part, some in queries.items() if part in path for query in some)]:
            yield stars, "GET", path, {"params": query}
        for method in ("POST", "PUT", "PATCH", "DELETE"):
            yield stars, method, path, {"json": body}


def test_every_url_is_known_here():
    endpoints = {
        re.sub("<[^>]+>", "{}", route) for pattern, route in walk(get_resolver().url_patterns) if not pattern.name
    }
    # The admin's own redirects and catch-all, and the answer to an unknown endpoint.
    others = {"/auth/user/{}/", "/(?P{}.*)$", "/^(?:api|v1)/"}
    # These take their key in another way, and tests/scoring/langsmith/test_access.py walks them.
    others |= {route for route in endpoints if "langsmith/" in route}

    assert ROUTES.keys() == KNOWN_PAGES.keys()
    assert endpoints - others == {re.sub(r"\{\w+\}", "{}", template) for template in KNOWN_ENDPOINTS}


def test_an_owner_sees_every_page_so_the_other_tests_look_in_the_right_places(ids, member):
    owner, marked = member(Role.OWNER), set()
    for name, role, method, path, given in visits(ids, "shop"):
        if method == "get" and role in "VEO":
            answer = owner.get(path, given, follow=True)
            assert answer.status_code == 200 or (answer.status_code == 404 and not given), (name, given)
            marked |= {name} if MARK.encode() in answer.getvalue() else set()

    assert len(marked) > 55


@pytest.mark.without_database
def test_someone_who_is_not_signed_in_gets_nothing(project, ids, api_of):
    anonymous, keyless = Client(), api_of(project)
    before = stored(project)
    keyless.auth = None
    for name, _, method, path, given in visits(ids, "shop"):
        assert getattr(anonymous, method)(path, given).url.startswith("/login/"), name
    for stars, method, path, options in calls(ids):
        answer = keyless.request(method, path, **options)
        assert (answer.status_code == 401 or stars == 2) and MARK not in answer.text, path

    assert stored(project) == before


@pytest.mark.without_database
def test_a_viewer_changes_nothing_and_runs_nothing(project, ids, member, provider, monkeypatch):
    viewer, started = member(Role.VIEWER), []
    before, asked = stored(project), len(provider.requests)
    for function in ("run", "check"):
        monkeypatch.setattr(f"evaluators.sandbox.{function}", lambda *arguments, **options: started.append(arguments))
    for name, role, method, path, given in visits(ids, "shop"):
        status = getattr(viewer, method)(path, given).status_code
        assert status in {"V": (200, 302, 404), "-": (405,)}.get(role, (403,)), (name, method, status)

    assert (stored(project), len(provider.requests), started) == (before, asked, [])


@pytest.mark.without_database
def test_a_viewer_is_shown_no_link_or_button_that_needs_a_higher_role(ids, member):
    viewer, refused = member(Role.VIEWER), set()
    for name, role, method, path, given in visits(ids, "shop"):
        if (role, method, given) == ("V", "get", {}):
            text = viewer.get(path).getvalue().decode()
            for attribute, target in set(re.findall(r'(href|hx-get|action|hx-post)="/project/shop(/[^"?#]*)', text)):
                needed = KNOWN_PAGES[linked := resolve(target).url_name][0][attribute in ("action", "hx-post")]
                refused |= {(name, linked)} if needed in "EOA" else set()

    assert refused == set()


@pytest.mark.without_database
def test_an_editor_does_not_manage_the_project(project, ids, editor):
    for name, role, method, path, given in visits(ids, "shop"):
        if role in "OA":
            assert getattr(editor, method)(path, given).status_code == 403, name


@pytest.mark.without_database
def test_an_ingestion_key_reads_nothing_and_changes_nothing_that_is_there(project, ids, api_of):
    api = api_of(project, "ingest")
    before = stored(project)
    for stars, method, path, options in calls(ids):
        answer = api.request(method, path, **options)
        assert (answer.status_code == 403 or stars) and MARK not in answer.text, (method, path)

    assert stored(project) == before


@pytest.mark.without_database
def test_an_owner_of_another_project_reaches_nothing_of_this_one(project, ids, member, api_of, work):
    other = create_project("Other", None)
    stranger, api = member(Role.OWNER, other), api_of(other)
    before = stored(project)
    for name, _, method, path, given in visits(ids, "shop"):
        assert getattr(stranger, method)(path, given).status_code == 404, name
    for name, _, method, path, given in visits(ids, "other", each_alone=True):
        answer = getattr(stranger, method)(path, given, follow=True)
        assert MARK.encode() not in answer.getvalue(), (name, given)
    for _, method, path, options in calls(ids):
        answer = api.request(method, path, **options)
        assert answer.status_code < 500 and MARK not in answer.text, (method, path)
    assert stored(project) == before
    work()

    assert MARK not in str(stored(other)[0])
