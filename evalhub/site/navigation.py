"""What surrounds every page: the sidebar, the project switcher and the banner for stalled work."""

from django.urls import reverse

from evalhub.projects.middleware import ProjectRequest
from evalhub.projects.models import Project, Role
from scoring.executions import health

# Title, icon, page, and the starts of the paths that belong to it.
_SECTIONS: dict[str | None, list[tuple[str, str, str, tuple[str, ...]]]] = {
    None: [("Overview", "space_dashboard", "index", ())],
    "Traffic": [
        ("Observations", "account_tree", "traces_observation_changelist", ("/traces/",)),
        ("Sessions", "forum", "sessions", ("/sessions/",)),
    ],
    "Evaluation": [
        ("Evaluators", "code", "evaluators_evaluator_changelist", ("/evaluators/evaluator/",)),
        ("Modules", "deployed_code", "evaluators_module_changelist", ("/evaluators/module/",)),
        ("Rules", "bolt", "rules_rule_changelist", ("/rules/",)),
        ("Batches", "stacks", "scoring_batch_changelist", ("/scoring/batch/",)),
        ("Executions", "terminal", "scoring_execution_changelist", ("/scoring/execution/", "/scoring/testrun/")),
    ],
    "Testing": [
        ("Datasets", "dataset", "datasets_dataset_changelist", ("/datasets/",)),
        ("Experiments", "science", "experiments_experiment_changelist", ("/experiments/",)),
        ("Prompts", "edit_note", "llm_prompt_changelist", ("/llm/prompt/",)),
    ],
    "Results": [
        ("Scores", "grading", "analytics", ("/scoring/score", "/analytics/")),
        ("Review", "rate_review", "review_queue_changelist", ("/review/",)),
        ("Alerts", "notifications", "alerts_alert_changelist", ("/alerts/",)),
    ],
    "Project": [
        ("Models", "neurology", "llm_connection_changelist", ("/llm/connection/",)),
        ("Prices", "payments", "llm_modelprice_changelist", ("/llm/modelprice/",)),
        ("Settings", "settings", "project_settings", ("/projects/", "/auth/", "/masking/")),
    ],
}


def sidebar(request: ProjectRequest) -> list[dict[str, object]]:
    if not hasattr(request, "project"):
        return []
    return [
        {
            "title": title,
            "items": [
                {
                    "title": label,
                    "icon": icon,
                    "link": reverse(f"admin:{page}"),
                    "active": request.path_info.startswith(paths) if paths else request.path_info == "/",
                }
                for label, icon, page, paths in items
            ],
        }
        for title, items in _SECTIONS.items()
    ]


def page_context(request: ProjectRequest) -> dict[str, object]:
    if not hasattr(request, "project"):
        return {}
    return {
        "project": request.project,
        "projects": Project.objects.open_to(request.user),
        "can_edit": request.role >= Role.EDITOR,
        "is_owner": request.role >= Role.OWNER,
        "health": health.measure(request.project),
        "base_url": request.build_absolute_uri("/").removesuffix("/"),
    }
