"""Line charts, laid out here and drawn as SVG by a template, so that each point can be a link.

A chart stretches to the width of its card while its text keeps its size, so x is a percentage and y is in pixels.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from django.template.defaultfilters import truncatechars

from evalhub.lib.numbers import short_number

_TOP, _BOTTOM = 14, 26
# The style sheet shows one set of labels, by the chart's width. Each set fits into this many pixels.
_WIDTHS = {"narrow": 250, "medium": 390, "wide": 750}
_MAX_LABEL_LENGTH, _PIXELS_PER_LETTER = 16, 6.5
# The lines' styles differ in their dashes as well as in their colours.
_STYLES = 6


class Point(NamedTuple):
    value: float
    title: str
    url: str = ""
    low: float | None = None
    high: float | None = None


class Line(NamedTuple):
    name: str
    style: int
    path: str
    band: str
    dots: list[tuple[float, float, Point]]


class Layout(NamedTuple):
    bottom: int
    ticks: list[tuple[float, str]]
    labels: list[tuple[str, list[tuple[float, str]]]]
    lines: list[Line]
    limit: float | None
    marks: list[tuple[float, str]]


@dataclass
class Chart:
    title: str
    labels: Sequence[str]
    # Each series, by its name, has a point or None for each label.
    series: Mapping[str, Sequence[Point | None]]
    # "%" shows shares as percentages, "$" is money, and "n" counts from zero.
    unit: str = ""
    # Each mark is a place among the labels, which may be between two, and a text.
    marks: Sequence[tuple[float, str]] = field(default_factory=list)
    # A level to draw a line at.
    limit: float | None = None
    height: int = 190

    def layout(self) -> Layout:
        points = [point for line in self.series.values() for point in line if point]
        ticks = self._ticks([v for p in points for v in (p.value, p.low, p.high, self.limit) if v is not None])
        bottom = self.height - _BOTTOM

        def x(place: float) -> float:
            return round(100 * (place + 0.5) / max(len(self.labels), 1), 2)

        def y(value: float) -> float:
            return round(bottom - (bottom - _TOP) * (value / 2 - ticks[0] / 2) / (ticks[-1] / 2 - ticks[0] / 2), 1)

        def draw(number: int, name: str) -> Line:
            groups = groupby(enumerate(self.series[name]), lambda pair: bool(pair[1]))
            stretches = [[(x(place), point) for place, point in group if point] for there, group in groups if there]
            bounded = [
                [(at, y(p.low), y(p.high)) for at, p in stretch if p.low is not None and p.high is not None]
                for stretch in stretches
            ]
            path = " ".join("M" + " ".join(f"{at},{y(p.value)}" for at, p in stretch) for stretch in stretches)
            dots = [(at, y(point.value), point) for stretch in stretches for at, point in stretch]
            return Line(name, number % _STYLES, path, " ".join(map(_band, filter(None, bounded))), dots)

        labels = [(x(place), truncatechars(label, _MAX_LABEL_LENGTH)) for place, label in enumerate(self.labels)]
        needed = len(labels) * (max((len(text) for _, text in labels), default=0) + 3) * _PIXELS_PER_LETTER
        return Layout(
            bottom,
            [(y(tick), self.text(tick)) for tick in ticks],
            [(size, labels[:: math.ceil(needed / width) or 1]) for size, width in _WIDTHS.items()],
            [draw(number, name) for number, name in enumerate(self.series)],
            None if self.limit is None else y(min(max(self.limit, ticks[0]), ticks[-1])),
            [(x(place), text) for place, text in self.marks],
        )

    def text(self, value: float) -> str:
        if self.unit == "%":
            return f"{value * 100:.4g} %"
        # The axis has room for six digits.
        number = short_number(value) if abs(value) < 1e6 else _abbreviated(value)
        return f"${number}" if self.unit == "$" else number

    def _ticks(self, values: list[float]) -> list[float]:
        low, high = (max(min(bound(values, default=0), 1e300), -1e300) for bound in (min, max))
        if self.unit in ("n", "$"):
            low, high = 0, max(high, 4) if self.unit == "n" else high
        if high - low <= max(abs(high) * 1e-9, 1e-12):
            spread = max(abs(high) / 2, 1)
            low, high = (0, 1) if self.unit else (low - spread, high + spread)
        size = 10 ** math.floor(math.log10((high - low) / 4))
        gap = next(size * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (size * factor) <= 4)
        return [
            round(index * gap, 14) for index in range(math.floor(low / gap + 1e-9), math.ceil(high / gap - 1e-9) + 1)
        ]


def _abbreviated(value: float) -> str:
    sizes = ((1e6, "M"), (1e9, "B"), (1e12, "T"))
    return next((f"{value / size:.4g}{mark}" for size, mark in sizes if abs(value) < size * 1000), f"{value:.4g}")


def _band(stretch: list[tuple[float, float, float]]) -> str:
    """A lone point's band is a narrow bar."""
    stretch = stretch if len(stretch) > 1 else [(stretch[0][0] + side, *stretch[0][1:]) for side in (-0.6, 0.6)]
    outline = [(at, high) for at, _, high in stretch] + [(at, low) for at, low, _ in reversed(stretch)]
    return "M" + " ".join(f"{at},{height}" for at, height in outline) + "Z"
