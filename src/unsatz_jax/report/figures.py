"""A fit beside its data, with the residuals below."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsatz_jax.analysis.fit_result import FitResult
from unsatz_jax.data.files import PathLike
from unsatz_jax.errors import DataError, SimulationError
from unsatz_jax.report.saving import save

_MOST_PANELS = 12
_PANELS_ACROSS = 4
_CURVE_POINTS = 300


def plot_fit(result: FitResult, path: PathLike | None = None, *, title: str = "") -> Figure:
    """Draw each compared column, up to twelve, with a colour for each experiment. Saves it if given a path."""
    if result.status != "ok":
        raise DataError(f"there is no fit to draw: {result.message}")
    names = list(result.compared)[:_MOST_PANELS]
    across = min(len(names), _PANELS_ACROSS)
    down = -(-len(names) // across)
    figure = Figure(figsize=(max(6.5, 4.2 * across), 4.6 * down), layout="constrained")
    figure.suptitle("\n".join(filter(None, (title, result.summary()))), fontsize=10, parse_math=False)
    grid = figure.add_gridspec(2 * down, across, height_ratios=[3, 1] * down)
    axis = _horizontal_column(result)
    curves = _curves(result, axis) if axis and not result.program.increments else None
    for i, name in enumerate(names):
        top = figure.add_subplot(grid[2 * (i // across), i % across])
        bottom = figure.add_subplot(grid[2 * (i // across) + 1, i % across], sharex=top)
        _draw(result, name, axis, curves, top, bottom)
    if 1 < len(result.dataset.run_names) <= 10:
        legend = figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
        legend.set_title(result.dataset.columns.by or "")
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
    return save(figure, path)


def _horizontal_column(result: FitResult) -> str | None:
    """Time, or the one input that varies within a run. A law of several is drawn against its prediction."""
    dataset, program = result.dataset, result.program
    if program.states:
        return dataset.columns.time
    found = dataset.columns.match(program)
    columns = [found[variable.name] for variable in program.inputs]
    varying = [c for c in columns if pd.Series(dataset.values(c)).groupby(dataset.run).nunique().max() > 1]
    return varying[0] if len(varying) == 1 else None


def _curves(result: FitResult, axis: str) -> pd.DataFrame | None:
    """The prediction at the rows and between them, indexed by run and horizontal position."""
    dataset, program = result.dataset, result.program
    used = [*dataset.columns.match(program).values(), axis]
    table = pd.DataFrame({column: dataset.values(column) for column in used})
    parts = {}
    for run, rows in table.groupby(dataset.run):
        begin = rows[axis].min() if program.t0 is None else program.t0
        between = pd.DataFrame({axis: np.linspace(begin, rows[axis].max(), _CURVE_POINTS)})
        if not program.states:
            part = pd.concat([rows, between]).ffill().bfill()
        else:
            # Added rows are empty, so they change no input; those before the first row could not hold one.
            early = program.inputs or any(state.initial is None for state in program.states)
            part = pd.concat([rows, between[between[axis] > rows[axis].min()] if early else between])
        parts[run] = part.sort_values(axis, kind="stable")
    dense = pd.concat(parts.values(), ignore_index=True)
    runs = np.repeat(np.arange(len(parts)), [len(part) for part in parts.values()])
    horizontal = dense[axis].to_numpy()
    if dataset.columns.by:
        dense[dataset.columns.by] = np.array(dataset.run_names)[runs]
    try:
        return result.predict(dense).set_index([runs, horizontal])
    except SimulationError:
        return None


def _draw(result: FitResult, name: str, axis: str | None, curves: pd.DataFrame | None, top: Axes, bottom: Axes) -> None:
    dataset, column = result.dataset, result.compared[name]
    scale = next((o.scale for o in result.program.observations if o.name == name), None)
    cells = result.residuals[result.residuals["name"] == name]
    for run, own in cells.groupby(dataset.run[cells["row"]]):
        colour, rows = f"C{run}", own["row"].to_numpy()
        x = dataset.values(axis)[rows] if axis else own["predicted"]
        y = dataset.values(column)[rows] if axis else own["observed"]
        style = {"color": colour, "markersize": 3.5 if len(cells) < 2000 else 1, "alpha": 0.75}
        top.plot(x, y, "o", label=dataset.run_names[run], **style)  # type: ignore[call-overload,arg-type]
        bottom.plot(x, own["residual"], "o", **style)  # type: ignore[arg-type]
        if curves is not None:
            curve = curves[name].xs(run)
            top.plot(curve.index, curve, color=colour if len(dataset.run_names) > 1 else "0.2", linewidth=1.3)
        elif result.program.increments and not scale:  # one random path would say nothing of the fit
            top.plot(x, own["predicted"], "_", color="0.2", markersize=style["markersize"])
    label = f"{scale}({column})" if scale else column
    if axis is None:
        top.axline((cells["predicted"].mean(),) * 2, slope=1, color="0.2", linewidth=1)
    elif scale in ("log", "log2", "log10"):
        top.set_yscale("log")
    top.set_ylabel(column if axis else label, parse_math=False)
    top.tick_params(labelbottom=False)
    bottom.axhline(0, color="0.6", linewidth=0.8)
    bottom.set_xlabel(axis or f"predicted {label}", parse_math=False)
    bottom.set_ylabel(f"residual ({scale})" if scale else "residual")
    for panel in (top, bottom):
        panel.spines[["top", "right"]].set_visible(False)
