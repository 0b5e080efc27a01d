from collections import Counter

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from scoring.analytics.statistics import LabelAgreement, mean_interval, number_agreement, rate_interval

pytestmark = pytest.mark.without_database


@pytest.mark.parametrize("n", [2, 3, 5, 6, 10, 40, 5000])
def test_the_intervals_are_wilsons_and_students(n):
    values = np.random.default_rng(n).normal(3, 2, n)

    assert mean_interval(values.mean(), values.var(ddof=1), n) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-3
    )
    for passed in (0, 1, n):
        assert rate_interval(passed / n, n) == pytest.approx(
            tuple(stats.binomtest(passed, n).proportion_ci(method="wilson")), abs=1e-9
        )


@pytest.mark.parametrize("labels", [["True", "False"], ["a", "b", "c", "d"]])
@pytest.mark.parametrize("seed", range(3))
def test_agreement_on_labels_is_scikit_learns(labels, seed):
    random = np.random.default_rng(seed)
    truth = random.choice(labels, 80)
    guess = np.where(random.random(80) < 0.6, truth, random.choice(labels[:3], 80))
    options = {"pos_label": "True", "average": "binary"} if len(labels) == 2 else {"average": "macro"}
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, guess, zero_division=0, **options)

    assert LabelAgreement(Counter(zip(truth, guess, strict=True))).figures() == pytest.approx(
        {
            "agreement": metrics.accuracy_score(truth, guess),
            "kappa": metrics.cohen_kappa_score(truth, guess),
            "precision": precision,
            "recall": recall,
            "f1": f1,
        }
    )


def test_agreement_on_numbers_with_ties_is_scipys():
    random = np.random.default_rng(0)
    truth = random.integers(1, 6, 90).astype(float)
    guess = np.round(truth + random.normal(0, 1, 90))

    assert number_agreement(list(truth), list(guess)) == pytest.approx(
        {
            "pearson": stats.pearsonr(truth, guess)[0],
            "spearman": stats.spearmanr(truth, guess)[0],
            "meanAbsoluteError": metrics.mean_absolute_error(truth, guess),
        }
    )


def test_what_is_not_defined_is_none_and_not_zero():
    assert LabelAgreement(Counter({("False", "False"): 5})).figures() == {
        "agreement": 1,
        "kappa": None,
        "precision": None,
        "recall": None,
        "f1": None,
    }
    assert number_agreement([0.1, 0.1, 0.1], [1, 2, 3])["pearson"] is None
