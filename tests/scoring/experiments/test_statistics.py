import numpy as np
import pytest
from scipy import stats

from benchmarks.simulation import simulate
from scoring.experiments.statistics import McNemar, UnevenlyRepeated, holm, paired_test

pytestmark = pytest.mark.without_database


def sign_flip(differences):
    return paired_test([0.5] * len(differences), [0.5 + one for one in differences])


def scipy_p(differences, resamples):
    return stats.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=resamples, rng=1
    ).pvalue


@pytest.mark.parametrize(("up", "down"), [(1, 0), (6, 0), (5, 5), (3, 12), (209, 152), (360, 76), (40_000, 41_000)])
def test_mcnemar_is_the_exact_binomial_test(up, down):
    assert McNemar(up, down, 100_000).p_value == pytest.approx(stats.binomtest(up, up + down).pvalue, rel=1e-8)


@pytest.mark.parametrize("n", [2, 5, 8, 13])
def test_a_few_numbers_get_the_exact_permutation_test(n):
    differences = np.random.default_rng(n).integers(-2, 4, n) / 10
    assert sign_flip(list(differences)).p_value == pytest.approx(scipy_p(differences, np.inf))


@pytest.mark.parametrize("n", [30, 500, 3001])
def test_many_numbers_agree_with_scipy_whatever_their_order(n):
    differences = np.random.default_rng(n).normal(1.5 / n**0.5, 1, n)
    found, reference = sign_flip(list(differences)), stats.ttest_1samp(differences, 0)

    assert found.p_value == pytest.approx(scipy_p(differences, 4000), abs=0.05)
    assert found.interval(0.05) == pytest.approx(tuple(reference.confidence_interval()), abs=0.2 / n**0.5)
    assert found.p_value == sign_flip(list(differences[::-1])).p_value


def test_equal_runs_raise_about_one_false_alarm_in_twenty_and_intervals_hold_the_truth():
    random, flags, numbers = np.random.default_rng(1), [], []
    for _ in range(400):
        difficulty = random.random(60)
        a, b = (random.random(60) < difficulty for _ in range(2))
        flags.append(McNemar(int((b & ~a).sum()), int((a & ~b).sum()), 60))
        numbers.append(sign_flip(list(random.exponential(difficulty) - random.exponential(difficulty))))

    for tests in (flags, numbers):
        assert 0.01 < np.mean([test.p_value < 0.05 for test in tests]) <= 0.06
        assert np.mean([low <= 0 <= high for low, high in (test.interval(0.05) for test in tests[:100])]) >= 0.94


@pytest.mark.parametrize(("up", "down", "pairs"), [(0, 5, 20), (0, 0, 30), (3, 12, 40), (209, 152, 1319), (0, 8, 8)])
def test_the_interval_of_mcnemar_is_the_melded_one(up, down, pairs):
    def draw(a, b, seed):
        return stats.beta.rvs(a, b, size=100_000, random_state=seed) if a and b else np.full(100_000, float(not b))

    def lower_end(up, down):
        side, changed = 2 * draw(up, down + 1, 1) - 1, up + down
        is_positive = np.quantile(side, 0.025) > 0
        return np.quantile(side * draw(changed + 1 - is_positive, pairs - changed + is_positive, 2), 0.025)

    assert McNemar(up, down, pairs).interval(0.05) == pytest.approx(
        (lower_end(up, down), -lower_end(down, up)), abs=0.005
    )


def test_an_interval_excludes_zero_exactly_when_its_test_is_significant():
    random = np.random.default_rng(2)
    for _ in range(150):
        n, steps = random.choice([3, 6, 12, 20, 60]), random.choice([1, 5, 1000])
        before, after = (
            random.binomial(steps, rate, n) / steps for rate in (0.9, 0.9 - random.random() / steps**0.5 / 2)
        )
        test, alpha = paired_test(before, after), random.choice([0.05, 0.01, 0.05 / 400])
        low, high = test.interval(alpha) or (-1, 1)

        assert (not low <= 0 <= high) == (test.p_value < alpha)
        assert low <= np.mean(after - before) + 1e-6 and np.mean(after - before) - 1e-6 <= high


def test_a_clear_drop_in_numbers_is_found_among_hundreds_of_tests():
    assert sign_flip(np.random.default_rng(0).normal(-1, 0.5, 60)).p_value < 0.05 / 1000


def test_numbers_that_did_not_change_do_not_rule_out_every_drop():
    assert paired_test([1, 5] * 10, [1, 5] * 10).interval(0.05) == pytest.approx((-0.674, 0.674), abs=0.001)


def test_holm_steps_down_and_stops():
    adjusted, level = holm([0.01, 0.04, 0.03, 0.005], 0.05)

    assert (adjusted, level) == (pytest.approx([0.03, 0.06, 0.06, 0.02]), 0.025)


@pytest.mark.parametrize(("scores", "repetitions", "rounds"), [(1, 1, 200), (5, 5, 100), (20, 1, 100)])
def test_equal_systems_seldom_raise_a_false_alarm(scores, repetitions, rounds):
    assert simulate(scores, repetitions, items=100, drop=0, rounds=rounds).any_difference <= 0.05


def test_a_drop_of_five_points_fails_the_gate_at_two_thousand_items():
    assert simulate(1, 1, items=2000, drop=0.05, rounds=20).failed >= 0.9


@pytest.mark.parametrize(("rate", "least", "most"), [(0.95, 0, 0.05), (0.6, 0.9, 1)])
def test_a_run_with_more_repetitions_than_its_baseline_is_judged_fairly(rate, least, most):
    random, found = np.random.default_rng(3), []
    for _ in range(200):
        before, after = (random.random((30, k)) < chance for k, chance in ((1, 0.95), (5, rate)))
        test = UnevenlyRepeated(
            paired_test(before.mean(1), after.mean(1)), list(zip(before * 1.0, after * 1.0, strict=True))
        )
        low, high = test.interval(0.05)
        assert (not low <= 0 <= high) == (test.p_value < 0.05)
        found.append(test.p_value < 0.05)

    assert least <= np.mean(found) <= most
