"""ROC curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcsim import analysis
from mcsim.analysis.study import POOLED
from mcsim.plot.style import PANEL_INCHES, axes, legend, line_style, lines, literal, points

_OCEANS = ("matched", "uncertain", "mean")
_MOST_POINTS = 6
_MOST_PANELS = 12


def roc(ds: xr.Dataset, ax: Axes | None = None, *, log: bool | None = None) -> Axes:
    """ROC curves with 95% bands, and the matched filter's closed form at each SNR.

    `ds` is a selection of a store, or what `mcsim.roc` made of one. With `log`, the default where
    the store has a noise tail, the Pfa axis is logarithmic.
    """
    ax, log = axes(ax), "min_pfa" in ds if log is None else log
    curves = ds if "pd" in ds else analysis.roc(ds)
    handles: list[Any] = []
    labels = []
    for number, (label, curve) in enumerate(lines(curves, "pfa")):
        style = line_style(number)
        ax.fill_between(
            curve["pfa"],
            np.fmax.accumulate(curve["pd_low"].values),  # a true ROC never falls
            curve["pd_high"],
            color=style["color"],
            alpha=0.18,
            linewidth=0,
        )
        handles += ax.plot(curve["pfa"], curve["pd"], **style)
        labels.append(label)
    snrs = _snrs(curves)
    for snr in snrs:
        pfa = curves["pfa"].values
        marked = (
            np.geomspace(pfa[0], 1, 12)[:-1]
            if log
            else np.r_[0.01, 0.03, 0.06, np.arange(1, 10) / 10]
        )
        bound = ax.plot(
            marked,
            analysis.analytic_roc(snr, marked),
            "o",
            color="0.35",
            fillstyle="none",
            markersize=5,
            markeredgewidth=0.8,
        )
    if len(snrs):
        handles, labels = [*handles, *bound], [*labels, "analytic bound"]
    ax.set(xlabel="Probability of false alarm", ylabel="Probability of detection", ylim=(0, 1.02))
    ax.set(xscale="log", xlim=(float(curves["pfa"][0]) * 0.999, 1)) if log else ax.set(
        xlim=(-0.01, 1)
    )
    legend(ax, handles, labels, None if log or len(labels) > 7 else "lower right")
    return ax


def roc_panels(ds: xr.Dataset, figure: Figure | None = None) -> Figure:
    """A ROC panel for each SNR and sweep point; for the whale study, the paper's Figure 7."""
    rows = list(panels(ds))
    if all(len(row) == 1 for row in rows):
        rows = [[row[0] for row in rows[first : first + 3]] for first in range(0, len(rows), 3)]
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_size_inches(PANEL_INCHES[0] * len(rows[0]), PANEL_INCHES[1] * len(rows))
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(len(rows), len(rows[0]))
    for i, row in enumerate(rows):
        for j, (title, curves) in enumerate(row):
            ax = roc(curves, figure.add_subplot(grid[i, j]), log="min_pfa" in ds)
            ax.set_title(literal(title), fontsize=10)
    return figure


def panels(ds: xr.Dataset) -> Iterator[list[tuple[str, xr.Dataset]]]:
    """For each sweep point of a spread of them, titled curves for each state of knowledge."""
    groups = _by_knowledge(ds)
    few = thinned(ds, min(_MOST_POINTS, _MOST_PANELS // len(groups)))
    curves = analysis.roc(few)
    dims = [dim for dim in curves["pd"].dims if dim not in ("detector", "pfa")]
    for label, point in points(curves, dims):
        yield [
            (", ".join(filter(None, [name, label])), point.isel(chosen)) for name, chosen in groups
        ]


def thinned(ds: xr.Dataset, most: int, keep: tuple[str, ...] = ()) -> xr.Dataset:
    """At most `most` points of the sweep, evenly spread along each dimension not to `keep`."""
    whole = ("detector", *POOLED, *keep)
    counts = {dim: size for dim, size in ds["score"].sizes.items() if dim not in whole}
    while np.prod(list(counts.values())) > max(most, 1):
        counts[max(counts, key=lambda dim: counts[dim])] -= 1
    places = {dim: (np.arange(n) + 0.5) * ds.sizes[dim] / n for dim, n in counts.items()}
    return ds.isel({dim: at.astype(int) for dim, at in places.items() if len(at) < ds.sizes[dim]})


def _by_knowledge(ds: xr.Dataset) -> list[tuple[str, dict[str, Any]]]:
    """Detectors of one kind in several oceans get a panel per ocean, as in the whale paper."""
    if "detector" not in ds.dims or "knowledge" not in ds.coords:
        return [("", {})]
    kinds, told = (np.array(ds[name].values.tolist()) for name in ("detector_kind", "knowledge"))
    everywhere = (kinds == "matched_filter") | (told == "none")
    oceans = [ocean for ocean in _OCEANS if (told[~everywhere] == ocean).any()]
    if len(oceans) < 2 or (~everywhere).sum() < 2 * len(oceans):
        parts = np.array_split(np.arange(len(kinds)), -(-len(kinds) // 8))
        return [("", {"detector": part}) for part in parts]
    return [
        (f"{ocean.title()} ocean", {"detector": everywhere | (told == ocean)}) for ocean in oceans
    ]


def _snrs(curves: xr.Dataset) -> Any:
    """Those at which the closed form is a bound: a known call in Gaussian noise."""
    if not curves.attrs.get("has_bound"):
        return []
    if "snr_db" in curves.coords:
        return np.atleast_1d(10 ** (curves["snr_db"].values / 10))
    return np.atleast_1d(curves["snr"].values) if "snr" in curves.coords else []
