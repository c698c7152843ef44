"""The report's charts, as plotly figures. A chart without data is left out, and long series keep their extremes."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runsift.findings import Finding, ranges
from runsift.views import Views
from runsift.views.columns import NULL, Array
from runsift.views.ledger import Ledger
from runsift.views.loss import Curve
from runsift.views.robust import median, run_starts
from runsift.views.timers import PARTS

Json = dict[str, Any]

_POINTS, _BARS, _CELL_COLUMNS, _CELL_ROWS = 4000, 300, 400, 1024
_COLOURS = dict(zip(PARTS, ("#e69f00", "#56b4e9", "#0072b2", "#cc79a7", "#009e73", "#b8bec6"), strict=True))
_INK, _ALARM, _WARNING = "#30363d", "#cf222e", "#9a6700"
_ON_THE_CURVE = ("nan-loss", "loss-spike", "divergence", "overfitting", "skipped-steps")


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Json


def charts(views: Views, findings: Sequence[Finding]) -> list[Chart]:
    with np.errstate(all="ignore"):
        return [
            *_ledger(views.ledger, findings),
            *_heatmap(views.ledger, findings),
            *_barriers(views),
            *_curves(views, findings),
        ]


def _array(values: Array, dtype: str = "f4") -> Json:
    """plotly's typed array, which is a quarter the size of JSON and can hold NaN."""
    data = base64.b64encode(np.ascontiguousarray(values, f"<{dtype}").tobytes()).decode()
    return {"dtype": dtype, "bdata": data} | (
        {"shape": f"{values.shape[0]}, {values.shape[1]}"} if values.ndim == 2 else {}
    )


def _figure(traces: list[Json], x: str, y: str, marks: Sequence[Finding] = (), **layout: Any) -> Json:
    axis = {"gridcolor": "#eaeef2", "zeroline": False, "automargin": True}
    marks = [mark for mark in marks if mark.step is not None]
    colours = [_ALARM if mark.severity == "error" else _WARNING for mark in marks]
    lines = [
        {
            "type": "line",
            "x0": mark.step,
            "x1": mark.step,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
            "line": {"color": colour, "dash": "dot", "width": 1.5},
        }
        for mark, colour in zip(marks, colours, strict=True)
    ]
    labels = [
        {
            "x": mark.step,
            "yref": "paper",
            "y": 1 - 0.09 * index,
            "text": mark.rule,
            "font": {"color": colour},
            "showarrow": False,
            "yanchor": "top",
            "bgcolor": "#fffd",
        }
        for index, (mark, colour) in enumerate(zip(marks, colours, strict=True))
    ]
    defaults = {
        "xaxis": {**axis, "title": {"text": x}} | layout.pop("xaxis", {}),
        "yaxis": {**axis, "title": {"text": y}} | layout.pop("yaxis", {}),
        "margin": {"l": 10, "r": 10, "t": 24, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": _INK},
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "shapes": lines,
        "annotations": labels,
    }
    return {"data": traces, "layout": defaults | layout}


def _peaks(values: Array, bins: int) -> Array:
    """The index of the greatest value in each of about `bins` stretches. NaN counts as the least."""
    width = -(-len(values) // bins)
    padded = np.r_[np.nan_to_num(values, nan=-np.inf), np.full(-len(values) % width, -np.inf)]
    return np.asarray(padded.reshape(-1, width).argmax(axis=1) + np.arange(0, len(values), width))


def _ledger(ledger: Ledger, findings: Sequence[Finding]) -> Iterator[Chart]:
    if len(ledger) < 2:
        return
    stragglers = [rank for finding in findings if finding.rule == "straggler" for rank in finding.ranks]
    ranks = ledger.rank[run_starts(ledger.rank)]
    rank = next((rank for rank in ranks.tolist() if rank not in stragglers), ranks[0])
    rows = np.flatnonzero(ledger.rank == rank)
    # A first step has no period, and its bar would look like a fast one.
    rows = rows[~np.isnan(ledger.total[rows]) | np.isnan(ledger.total[rows]).all()]
    # A later attempt replaces the steps that it redid.
    rows = rows[::-1][np.unique(ledger.step[rows][::-1], return_index=True)[1]]
    shown = rows[_peaks(ledger.total[rows], _BARS)]
    steps = ledger.step[rows[:: -(-len(rows) // _BARS)]]
    parts = [name for name in PARTS if name in ledger.ms] or ["period"]
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": _array(steps, "f8"),
            "y": _array(ledger.ms[name][shown]),
            "marker": {"color": _COLOURS.get(name, "#0072b2"), "line": {"width": 0}},
        }
        for name in parts
    ]
    caption = ("" if rank == NULL else f"Rank {rank}. ") + (
        "Each bar is the slowest step of its stretch." if len(shown) < len(rows) else "One bar per logged step."
    )
    marks = [finding for finding in findings if finding.rule in ("slowdown", "restart")]
    ticks = {"dtick": 1} if np.ptp(steps) < 8 else {}
    yield Chart(
        "Where the time went",
        caption,
        _figure(
            traces,
            "step",
            "ms per step",
            marks,
            barmode="stack",
            bargap=0.3 if len(shown) < 40 else 0,
            hovermode="x unified",
            xaxis=ticks,
        ),
    )


def _heatmap(ledger: Ledger, findings: Sequence[Finding]) -> Iterator[Chart]:
    rows = ledger.typical_rows[ledger.rank[ledger.typical_rows] != NULL]
    if (compute := ledger.compute(rows)) is None or len(starts := run_starts(ledger.rank[rows])) < 2:
        return
    ranks, step = ledger.rank[rows[starts]], ledger.step[rows]
    stride = max(int(median(np.diff(step[: starts[1]]).astype(float))) if starts[1] > 1 else 1, 1)
    width, height = -(-(np.ptp(step) // stride + 1) // _CELL_COLUMNS) * stride, -(-len(ranks) // _CELL_ROWS)
    row = np.repeat(np.arange(len(ranks)) // height, np.diff(starts, append=len(rows)))
    column = (step - step.min()) // width
    cells = np.full((row[-1] + 1, column.max() + 1), np.nan, np.float32)
    bounds = run_starts(row, column)
    np.fmax.at(cells, (row[bounds], column[bounds]), np.fmax.reduceat(compute, bounds))
    usual = median(cells.ravel())
    trace = {
        "type": "heatmap",
        "z": _array(cells),
        "x": _array(step.min() + width * np.arange(cells.shape[1]), "f8"),
        "y": _array(ranks[::height]),
        "zmin": 0.97 * usual,
        "zmax": 1.2 * usual,
        "colorscale": [[0, "#f6f8fa"], [0.3, "#dbe9f6"], [0.6, "#f5a45d"], [1, "#b3001b"]],
        "colorbar": {"title": {"text": "ms"}, "thickness": 10},
        "hovertemplate": "rank %{y}, step %{x}: %{z:.1f} ms<extra></extra>",
    }
    figure = _figure([trace], "step", "rank", height=440)
    # One row in a thousand is thinner than a pixel, so stragglers are pointed at.
    for finding in (finding for finding in findings if finding.rule == "straggler"):
        pointer = {
            "xref": "paper",
            "x": 0.02,
            "y": finding.ranks[0],
            "ax": 50,
            "ay": -22,
            "arrowcolor": _ALARM,
            "bgcolor": "#fffd",
        }
        figure["layout"]["annotations"].append(
            pointer | {"text": f"rank {ranges(finding.ranks, 2)}", "font": {"color": _ALARM}}
        )
    caption = "Data, forward and backward time without waiting, in the last attempt. A straggler is a red line."
    yield Chart(
        "Compute time by rank and step",
        caption + (" Each cell is the slowest of its steps." if width > stride else ""),
        figure,
    )


def _barriers(views: Views) -> Iterator[Chart]:
    barriers = views.last_attempt.barriers
    if len(barriers.ranks) > 1 and np.nansum(barriers.waits) > 0:
        trace = {
            "type": "bar",
            "x": _array(barriers.ranks),
            "y": _array(np.nansum(barriers.waits, axis=1)),
            "marker": {"color": "#0072b2", "line": {"width": 0}},
        }
        figure = _figure([trace], "rank", "seconds waited", bargap=0.2 if len(barriers.ranks) < 64 else 0)
        yield Chart(
            "Waits at start-up barriers", "The rank that waits least is the one that the others wait for.", figure
        )


def _line(name: str, curve: Curve, values: Array, colour: str) -> Json:
    kept = np.union1d(_peaks(values, _POINTS // 2), _peaks(-values, _POINTS // 2))
    points = {"x": _array(curve.step[kept], "f8"), "y": _array(np.where(np.isfinite(values), values, np.nan)[kept])}
    return {
        "type": "scatter",
        "name": name,
        "mode": "lines+markers" if len(kept) < 50 else "lines",
        "line": {"color": colour, "width": 1.5},
        **points,
    }


def _curves(views: Views, findings: Sequence[Finding]) -> Iterator[Chart]:
    restarts = [
        replace(finding, step=attempt["first_step"])
        for finding in findings
        for attempt in finding.details.get("attempts", [])[1:][-5:]
    ]
    marks = [*(finding for finding in findings if finding.rule in _ON_THE_CURVE), *restarts]
    loss, evaluation = views.loss, views.evaluation_loss
    panels = {
        "Loss": [("training", loss, loss.value, "#0072b2"), ("evaluation", evaluation, evaluation.value, "#e69f00")],
        "Gradient norm": [("gradient norm", loss, loss.gradient_norm, "#009e73")],
    }
    for title, lines in panels.items():
        if lines := [line for line in lines if np.isfinite(line[2]).sum() > (line[0] != "evaluation")]:
            finite = np.concatenate([values[np.isfinite(values)] for _, _, values, _ in lines])
            scale = {"type": "log"} if finite.min() > 0 and finite.max() > 30 * finite.min() else {}
            yield Chart(title, "", _figure([_line(*line) for line in lines], "step", title.lower(), marks, yaxis=scale))
