import pytest

from evaluators.contract.results import evaluate
from evaluators.contract.samples import Sample
from evaluators.editor.linting import diagnose
from evaluators.gallery import templates

pytestmark = pytest.mark.without_database

DEFINITIONS = {
    f"{key}-{kind}": d for key, t in templates().items() for kind, d in t.definitions.items() if kind != "JUDGE"
}
ODD = [None, "", "plain text", "42", "true", "[1, [2]]", "[{}]", "{}", '{"role": "assistant", "content": [{"a": 1}]}']


def test_blank_comes_first_and_the_others_all_have_cases():
    ready = [
        template for template in templates().values() if not template.is_blank and "JUDGE" not in template.definitions
    ]

    assert next(iter(templates())) == "blank"
    assert len(ready) >= 20
    assert sum(len(template.definitions) == 2 for template in ready) >= 10
    assert all(len(template.about.cases) >= 3 for template in ready)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_template_passes_its_cases_and_survives_any_shape_of_data(name):
    template = DEFINITIONS[name]
    samples = [Sample(output=text) for text in ODD]
    samples += [
        Sample(output=text, in_experiment=True, expected_output=other)
        for text in ODD
        for other in (text, "a", '{"a": 1}')
    ]

    assert [complaint for _, complaint in template.run_cases() if complaint] == []
    assert [result.failure for result in evaluate(template.program, template.name, samples) if result.failure] == []
    assert diagnose(template.program) == []
