import pytest

from evalhub.search.finding import text_search
from evalhub.search.tasks import indexer


@pytest.fixture
def index(work):
    return lambda: work(indexer)


@pytest.fixture
def found(project):
    """The names of the observations that a search finds."""

    def names(text, of=project):
        return sorted(of.observations.filter(text_search(of.pk, text)).values_list("name", flat=True))

    return names
