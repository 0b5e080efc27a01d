"""Clusters questions by their character n-grams, which needs no model and works in any script.

It needs scikit-learn, which is slow to import, so this module is imported on first use.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray
from sklearn.cluster import HDBSCAN
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from .comments import shortened

_MIN_THEME = 5
_MAX_THEMES = 10
_DIRECTIONS = 20
# Clusters whose middles have this cosine are one theme. A stray question joins a theme that it is so close to.
_SAME, _CLOSE = 0.5, 0.3
_WORD = regex.compile(r"[\p{L}\p{M}]{4,}")
_MAX_WORD, _MAX_LABEL = 40, 60


class Cluster(NamedTuple):
    label: str
    # The places of its questions, the most typical first.
    places: list[int]
    # How many of the other questions are like it.
    others: int


def cluster(questions: Sequence[str], others: Sequence[str] = ()) -> list[Cluster]:
    """The largest come first. A question that is like no others is in none. The others have no say in the clusters."""
    texts, outside = ([regex.sub(r"\d+", "0", one.casefold()) for one in own] for own in (questions, others))
    if len(texts) < _MIN_THEME:
        return []
    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, dtype=np.float32)
    vectors = grams.fit_transform(texts)
    # What only one question has makes it like no other.
    is_shared = vectors.getnnz(axis=0) > 1
    vectors, plain = vectors[:, is_shared], normalize(vectors.sign())[:, is_shared]
    if not vectors.shape[1]:
        return []
    # With nearly as many directions as questions, each question would keep one of its own.
    directions = min(2 + len(texts) // 4, _DIRECTIONS, vectors.shape[1])
    left, weights, _ = randomized_svd(vectors, directions, n_iter=3, random_state=0)
    # Among few questions, clusters too small to be themes are sought too, so that they do not join a larger one.
    least = min(3 + len(texts) // 40, max(_MIN_THEME, len(texts) // 50))
    labels = HDBSCAN(min_cluster_size=least, min_samples=min(least, _MIN_THEME), copy=True).fit_predict(
        normalize(left * weights)
    )

    def middles(groups: list[NDArray[np.bool_]]) -> NDArray[np.float32]:
        return normalize(np.vstack([np.asarray(vectors[group].mean(axis=0)) for group in groups]))

    def likeness(groups: list[NDArray[np.bool_]]) -> NDArray[np.float32]:
        """The weights play down what all questions share, so the share of plain n-grams in common counts too."""
        middle, usual = middles(groups), np.vstack([np.asarray(plain[group].mean(axis=0)) for group in groups])
        return np.triu(np.maximum(middle @ middle.T, usual @ usual.T), 1)

    if labels.max() < 0:
        # HDBSCAN returns two clusters or none. A single one is the question with the most that are like it, and those.
        neighbours = (plain @ plain.T).toarray() >= _SAME
        labels[neighbours[neighbours.sum(axis=1).argmax()]] = 0
    if not (groups := [labels == label for label in range(labels.max() + 1)]):
        return []
    while (alike := likeness(groups)).max() >= _SAME:
        one, other = divmod(int(alike.argmax()), len(groups))
        groups[one] = groups[one] | groups.pop(other)
    closeness = vectors @ middles(groups).T
    nearest, is_close = closeness.argmax(axis=1), closeness.max(axis=1) >= _CLOSE
    beside = grams.transform(outside)[:, is_shared] @ middles(groups).T if outside else np.zeros((0, len(groups)))
    words = [{word for word in _WORD.findall(text) if len(word) <= _MAX_WORD} for text in texts]
    found = []
    for number, group in enumerate(groups):
        own = np.flatnonzero(np.where(labels >= 0, group, is_close & (nearest == number)))
        own = own[closeness[own, number] >= closeness[own, number].max(initial=0) / 4]
        if len(own) >= _MIN_THEME:
            ranked = own[np.argsort(-closeness[own, number], kind="stable")].tolist()
            is_near = beside[:, number] >= min(_CLOSE, np.quantile(closeness[own, number], 0.1))
            label = _label(words, ranked) or _typical([questions[place] for place in ranked])
            found.append(Cluster(label, ranked, int((is_near & (beside.argmax(axis=1) == number)).sum())))
    return sorted(found, key=lambda one: (-len(one.places), one.label))[:_MAX_THEMES]


def _typical(questions: list[str]) -> str:
    """The first question, without the numbers that most of the others lack."""
    having = Counter(number for question in questions for number in set(regex.findall(r"\d+", question)))

    def kept(number: regex.Match[str]) -> str:
        return number[0] if having[number[0]] > len(questions) / 2 else "…"

    return shortened(regex.sub(r"\d+", kept, questions[0]), _MAX_LABEL)


def _label(words: list[set[str]], own: list[int]) -> str:
    """The words that many of its questions have and few others do. A script without spaces may have none."""
    inside, everywhere = Counter(word for place in own for word in words[place]), Counter[str]()
    for one in words:
        everywhere.update(one & inside.keys())
    others = len(words) - len(own) or 1
    lead = {word: count / len(own) - (everywhere[word] - count) / others for word, count in inside.items()}
    telling = sorted((word for word in lead if lead[word] >= 0.3), key=lambda word: (-lead[word], -len(word), word))
    return ", ".join(telling[:4]) if len(telling) > 1 else ""
