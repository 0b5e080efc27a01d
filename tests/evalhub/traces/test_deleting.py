from evalhub.traces import services
from tests.support.spans import span


def test_a_worker_deletes_the_traces_that_were_chosen_and_no_later_ones(api, editor, project, work, monkeypatch):
    monkeypatch.setattr(services, "_AT_ONCE", 2)
    roots = [span("chosen") for _ in range(5)]
    api.ingest(*roots, span("child", parent=roots[0]), span("other"))

    assert services.delete_traces_soon(project, project.observations.filter(name="chosen"))
    assert not services.delete_traces_soon(project, project.observations.filter(name="other"))
    api.ingest(span("chosen", user="later"))
    work()

    assert sorted(project.observations.values_list("name", "user_id")) == [("chosen", "later"), ("other", "")]
    assert not project.trace_deletions.exists()
