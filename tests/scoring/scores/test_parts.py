import random

from scoring.scores.parts import LAST_LISTED_KEY, is_in_sample, keys_in_sample


def test_the_listed_keys_are_those_of_the_sample():
    chance = random.Random(1)
    for _ in range(40):
        first, share = chance.randrange(LAST_LISTED_KEY - 10_000), 0.3 * chance.random() ** 4 + 1e-4
        keys = range(first, first + 10_000)
        assert list(keys_in_sample(keys, share)) == [key for key in keys if is_in_sample(key, share)]
