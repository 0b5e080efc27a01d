"""What a judge's answers in both orders come to."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from evalhub.work.delays import Delay, delay_among

from ..models import Judging, PairCall

WIN, LOSS, TIE, PENDING, ERROR, UNJUDGED = "win", "loss", "tie", "pending", "error", "unjudged"


class Answer(NamedTuple):
    """What the judge said in one order, as the candidate sees it."""

    state: str
    call_id: int = 0
    # Its error, or else its reasoning once that has been loaded.
    text: str = ""


class Outcome:
    """`replies` has the ids of the baseline's and the candidate's result for each item."""

    def __init__(self, judging: Judging, replies: Mapping[str, tuple[int, int]]) -> None:
        self.judging, self.name, self.replies, self.total = judging, judging.name, replies, len(replies)
        rows = judging.calls.values_list("first_id", "second_id", "pk", "choice", "error", "due_at")
        calls = {row[:2]: row[2:] for row in rows}

        def answer(order: tuple[int, int], candidate: str) -> Answer:
            pk, choice, error, due_at = calls.get(order, (0, "", "", None))
            if not choice:
                return Answer(PENDING) if due_at else Answer(ERROR if error else UNJUDGED, text=error)
            return Answer(TIE if choice == PairCall.Choice.TIE else WIN if choice == candidate else LOSS, pk)

        # For each item, the answer with the baseline's reply first, and the one with the candidate's first.
        self.answers = {
            key: (answer((a, b), PairCall.Choice.SECOND), answer((b, a), PairCall.Choice.FIRST))
            for key, (a, b) in replies.items()
        }
        self.states = {key: _together(one.state, other.state) for key, (one, other) in self.answers.items()}
        counts = Counter(self.states.values())
        self.wins, self.losses, self.ties = counts[WIN], counts[LOSS], counts[TIE]
        self.pending, self.errors, self.unjudged = counts[PENDING], counts[ERROR], counts[UNJUDGED]
        self.judged = self.wins + self.losses + self.ties

    def points(self, state: str) -> dict[str, float]:
        """For each item that has been judged, 1 if it ended so, and else 0."""
        return {key: float(own == state) for key, own in self.states.items() if own in (WIN, LOSS, TIE)}

    @property
    def win_rate(self) -> float | None:
        """A tie counts as half a win."""
        return (self.wins + self.ties / 2) / self.judged if self.judged else None

    @property
    def disagreements(self) -> int:
        """The ties that come from the two orders' not agreeing."""
        return sum(self.states[key] == TIE and one.state != other.state for key, (one, other) in self.answers.items())

    @property
    def problems(self) -> Counter[str]:
        return Counter(one.text for both in self.answers.values() for one in both if one.state == ERROR)

    @cached_property
    def delay(self) -> Delay | None:
        return delay_among(self.judging.calls.filter(due_at__isnull=False)) if self.pending else None

    def with_reasoning(self, keys: list[str]) -> dict[str, list[Answer]]:
        """The two answers on each of these items."""
        shown = {key: self.answers[key] for key in keys if key in self.answers}
        ids = [one.call_id for both in shown.values() for one in both]
        texts = dict(self.judging.calls.filter(pk__in=ids).values_list("pk", "reasoning"))
        return {
            key: [one._replace(text=texts.get(one.call_id, one.text)) for one in both] for key, both in shown.items()
        }


def _together(one: str, other: str) -> str:
    lacking = next((state for state in (PENDING, ERROR, UNJUDGED) if state in (one, other)), None)
    return lacking or (one if one == other else TIE)
