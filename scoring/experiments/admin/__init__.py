from evalhub.ui.pages import editor_action, editor_page, page

from . import comparing, evaluators, experiments, judging, rescoring, runs

__all__ = ["URLS", "evaluators", "experiments", "rescoring", "runs"]

URLS = [
    # These three are the addresses that the SDKs print.
    page("experiments/results", comparing.results, "experiment_results"),
    page("datasets/<dataset>/runs/<public_id>", comparing.old_address, "dataset_run"),
    page("datasets/<dataset>/items/<path:item_id>", runs.item_address, "dataset_item"),
    editor_page("experiments/pairwise", judging.start, "start_judging"),
    editor_action("experiments/pairwise/<pk>/", judging.change, "change_judging"),
]
