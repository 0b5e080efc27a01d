import numpy as np
import pytest
from scipy import stats

from scoring.experiments.statistics import mcnemar, sign_flip

pytestmark = pytest.mark.without_database


def scipy_p(differences, resamples):
    return stats.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=resamples, rng=1
    ).pvalue


@pytest.mark.parametrize(("up", "down"), [(1, 0), (6, 0), (5, 5), (3, 12), (209, 152), (360, 76), (40_000, 41_000)])
def test_mcnemar_is_the_exact_binomial_test(up, down):
    assert mcnemar(up, down, 100_000).p_value == pytest.approx(stats.binomtest(up, up + down).pvalue, rel=1e-8)


@pytest.mark.parametrize("n", [2, 5, 8, 13])
def test_a_few_numbers_get_the_exact_permutation_test(n):
    differences = np.random.default_rng(n).integers(-2, 4, n) / 10
    assert sign_flip(list(differences)).p_value == pytest.approx(scipy_p(differences, np.inf))


@pytest.mark.parametrize("n", [30, 500, 3001])
def test_many_numbers_agree_with_scipy_whatever_their_order(n):
    differences = np.random.default_rng(n).normal(1.5 / n**0.5, 1, n)
    found, reference = sign_flip(list(differences)), stats.ttest_1samp(differences, 0)

    assert found.p_value == pytest.approx(scipy_p(differences, 4000), abs=0.05)
    assert found.interval == pytest.approx(tuple(reference.confidence_interval()), abs=0.2 / n**0.5)
    assert found == sign_flip(list(differences[::-1]))


def test_equal_runs_raise_about_one_false_alarm_in_twenty_and_intervals_hold_the_truth():
    random, flags, numbers = np.random.default_rng(1), [], []
    for _ in range(1000):
        difficulty = random.random(60)
        a, b = (random.random(60) < difficulty for _ in range(2))
        flags.append(mcnemar(int((b & ~a).sum()), int((a & ~b).sum()), 60))
        numbers.append(sign_flip(list(random.exponential(difficulty) - random.exponential(difficulty))))

    for tests in (flags, numbers):
        assert 0.01 < np.mean([test.p_value < 0.05 for test in tests]) <= 0.06
        assert np.mean([test.interval[0] <= 0 <= test.interval[1] for test in tests]) >= 0.94
