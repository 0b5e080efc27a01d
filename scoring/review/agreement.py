"""How far a queue's reviewers agree with one another, question by question."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain
from statistics import pvariance
from typing import Any

from evaluators.contract.values import DataType
from scoring.analytics.statistics import LabelAgreement

from ..models import ScoreConfig
from .models import Queue, Review


@dataclass
class Agreement:
    question: ScoreConfig
    # For each item with at least two answers, the value that each person gave.
    items: dict[int, dict[int, Any]]

    @property
    def disputed(self) -> list[int]:
        return [pk for pk, given in self.items.items() if len(set(given.values())) > 1]

    @property
    def unanimous(self) -> float:
        """The share of the items on which all said the same."""
        return 1 - len(self.disputed) / len(self.items)

    @property
    def alpha(self) -> float | None:
        """Krippendorff's alpha, which allows any number of reviewers. It is undefined if every answer is the same."""
        units = [list(given.values()) for given in self.items.values()]
        if self.question.data_type == DataType.NUMERIC:
            # Squares of huge numbers would overflow.
            scale = max(map(abs, chain(*units))) or 1
            units = [[value / scale for value in unit] for unit in units]
        by_chance = self._disagreement(list(chain(*units)))
        return 1 - sum(map(self._disagreement, units)) / by_chance if by_chance else None

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, which needs labels and the same two people on every item."""
        people = list({person for given in self.items.values() for person in given})
        if len(people) != 2 or self.question.data_type == DataType.NUMERIC:
            return None
        pairs = Counter((str(given[people[0]]), str(given[people[1]])) for given in self.items.values())
        return LabelAgreement(pairs).figures()["kappa"]

    def _disagreement(self, values: list[Any]) -> float:
        """The sum of the distances of all ordered pairs, divided by one less than the number of values."""
        n = len(values)
        if self.question.data_type == DataType.NUMERIC:
            return float(2 * n**2 * pvariance(values) / (n - 1))
        return (n**2 - sum(count**2 for count in Counter(values).values())) / (n - 1)


def agreements(queue: Queue) -> list[Agreement]:
    """One for each question that two people have answered for some item. Free text is left out."""
    given: dict[str, dict[int, dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
    reviews = Review.objects.filter(item__queue=queue, item__answer_count__gt=1)
    for pk, item_id, reviewer_id, answers in reviews.values_list("pk", "item", "reviewer", "answers").iterator():
        for question_id, value in answers.items():
            # The reviews of deleted accounts must not be taken for one person's.
            given[question_id][item_id][reviewer_id or -pk] = value
    questions = queue.project.score_configs.filter(pk__in=list(given)).exclude(data_type=DataType.TEXT)
    found = (
        Agreement(question, {pk: values for pk, values in given[str(question.pk)].items() if len(values) > 1})
        for question in questions.order_by("name", "pk")
    )
    return [agreement for agreement in found if agreement.items]
