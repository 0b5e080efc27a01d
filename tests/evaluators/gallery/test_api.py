import pytest

from evaluators.gallery import templates

TEMPLATES, EVALUATORS = "/api/v1/templates", "/api/public/v2/evaluators"


def test_every_template_is_listed_once_per_language(api):
    rows = api.rows(TEMPLATES)

    assert {tuple(row) for row in rows} == {("slug", "language", "evaluator")}
    assert [(row["slug"], row["language"]) for row in rows] == [
        (slug, language) for slug, template in templates().items() for language in template.definitions
    ]


@pytest.mark.without_database
def test_each_body_creates_its_evaluator_as_it_is(api):
    bodies = [row["evaluator"] for row in api.rows(TEMPLATES)]

    created = [api.call("POST", EVALUATORS, body) for body in bodies]

    for key in ("type", "name", "sourceCode", "parameters"):
        assert [evaluator.get(key) for evaluator in created] == [body.get(key) for body in bodies]


def test_the_list_needs_a_key(client, db):
    assert client.get(TEMPLATES).status_code == 401
