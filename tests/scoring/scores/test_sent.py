from scoring.scores.sent import store_scores


def test_only_an_imported_score_may_be_an_evaluators_or_lie_outside_its_config(project):
    config = project.score_configs.create(name="stars", data_type="NUMERIC", max_value=5)
    score = {"name": "stars", "value": 9, "traceId": "t"}
    bodies = [score | {"source": "eval"}, score | {"configId": str(config.pk)}, score | {"configId": "0"}]

    assert [type(outcome) for outcome in store_scores(project, bodies)] == [ValueError] * 3
    assert [type(outcome) for outcome in store_scores(project, bodies, imported=True)] == [str, str, ValueError]
    assert set(project.scores.values_list("source", "number", "config")) == {("EVAL", 9, None), ("API", 9, config.pk)}


def test_a_correction_may_be_sent_as_an_event(api, project):
    body = {"name": "output", "value": "Better", "dataType": "correction", "traceId": "t"}
    answer = api.call("POST", "/api/public/ingestion", {"batch": [{"id": "e", "type": "score-create", "body": body}]})

    assert answer["errors"] == []
    assert list(project.scores.values_list("data_type", "text")) == [("CORRECTION", "Better")]
