"""Small line charts as SVG text. A daily run can't afford to import and run a plotting library."""

import math
from collections.abc import Sequence
from html import escape
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vol_assets.arrays import Floats

_COLUMNS = 3
_CELL_WIDTH, _CELL_HEIGHT, _HEADER = 270, 190, 48
_LEFT, _TOP, _WIDTH, _HEIGHT = 46, 22, 206, 140  # the axes within a cell, in pixels
_MOST_DOTS = 12


class Series(NamedTuple):
    """A line through ascending x, or the band from `low` up to it. NaN leaves a gap."""

    name: str
    colour: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None


class Chart(NamedTuple):
    """With `scale` "dates", x counts days from 1970. With "log", y is a base-10 logarithm."""

    title: str
    series: Sequence[Series]
    scale: Literal["linear", "dates", "log"] = "linear"
    shaded: Sequence[tuple[float, float]] = ()  # spans of x


def draw_charts(title: str, charts: Sequence[Chart]) -> str:
    """The charts in rows of three, under a title and one legend."""
    width = _COLUMNS * _CELL_WIDTH
    height = _HEADER + _CELL_HEIGHT * math.ceil(len(charts) / _COLUMNS)
    colours = {series.name: series.colour for chart in charts for series in chart.series}
    keys = "".join(
        f'<tspan dx="12" fill="{colour}">■</tspan> {escape(name)}'
        for name, colour in colours.items()
    )
    cells = "".join(
        f'<g transform="translate({i % _COLUMNS * _CELL_WIDTH + _LEFT} '
        f'{_HEADER + i // _COLUMNS * _CELL_HEIGHT + _TOP})">{_chart(chart)}</g>'
        for i, chart in enumerate(charts)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="10" '
        'text-anchor="middle"><rect width="100%" height="100%" fill="#fff"/>'
        + _text(width / 2, 20, title, 'font-size="14"')
        + f'<text x="{width / 2}" y="38" font-size="11">{keys}</text>{cells}</svg>'
    )


def _chart(chart: Chart) -> str:
    x_range = _range([series.x for series in chart.series], 2 if chart.scale == "dates" else 0)
    y_range = _range([y for s in chart.series for y in (s.y, s.low) if y is not None], 0)

    def across(x: ArrayLike) -> Floats:
        return np.interp(np.asarray(x, float), x_range, (0, _WIDTH))

    def up(y: ArrayLike) -> Floats:
        return np.interp(np.asarray(y, float), y_range, (_HEIGHT, 0))

    parts = [_text(_WIDTH / 2, -7, chart.title, 'font-size="11"')]
    for left, right in map(across, chart.shaded):
        parts.append(f'<path d="M{left:.1f} 0V{_HEIGHT}H{right:.1f}V0" fill="#ececec"/>')
    for y in _ticks(*y_range, 6):
        parts.append(f'<path d="M0 {up(y):.1f}H{_WIDTH}" stroke="#ddd"/>')
        label = f"{10**y:.2g}" if chart.scale == "log" else f"{y:g}"
        parts.append(_text(-4, up(y) + 3, label, 'text-anchor="end"'))
    for x in _ticks(*x_range, 3 if chart.scale == "dates" else 5):
        label = str(np.datetime64(int(x), "D")) if chart.scale == "dates" else f"{x:g}"
        parts.append(_text(across(x), _HEIGHT + 13, label))
    for series in chart.series:
        low = None if series.low is None else up(series.low)
        parts.append(_path(across(series.x), up(series.y), low, series.colour))
    return "".join(parts)


def _path(x: Floats, y: Floats, low: Floats | None, colour: str) -> str:
    known = np.isfinite(y if low is None else y + low)
    style = f'stroke="{colour}" stroke-linejoin="round" stroke-linecap="round"'
    if low is not None:
        outline = _points(x[known], y[known]) + _points(x[known], low[known])[::-1]
        return f'<polygon points="{" ".join(outline)}" fill="{colour}" {style} stroke-width="2"/>'
    runs = [run[known[run]] for run in np.split(np.arange(len(x)), np.flatnonzero(~known))]
    line = "".join(f"M{' '.join(_points(x[run], y[run]))}h0" for run in runs if len(run))
    path = f'<path d="{line}" fill="none" {style} stroke-width="1.5"/>'
    if len(x) > _MOST_DOTS:
        return path
    dots = "".join(f"M{point}h0" for point in _points(x[known], y[known]))
    return f'{path}<path d="{dots}" {style} stroke-width="4"/>'


def _points(x: Floats, y: Floats) -> list[str]:
    """Only the lowest and highest point of each few pixels, which bounds the picture's size."""
    column = x // 4
    order = np.lexsort((y, column))
    first = np.diff(column[order], prepend=-1) != 0
    kept = np.sort(order[first | np.roll(first, -1)])
    return [f"{a:.0f},{b:.1f}" for a, b in zip(x[kept].tolist(), y[kept].tolist(), strict=True)]


def _range(arrays: Sequence[ArrayLike], least_margin: float) -> tuple[float, float]:
    values = np.concatenate([np.asarray(array, float) for array in arrays])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    margin = max(0.04 * (high - low), least_margin) or 0.05 * abs(low) or 1.0
    return low - margin, high + margin


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    least = (high - low) / most
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= least)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _text(x: float | Floats, y: float | Floats, text: str, style: str = "") -> str:
    printable = "".join(filter(str.isprintable, text))  # XML has no place for control characters
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(printable)}</text>'
