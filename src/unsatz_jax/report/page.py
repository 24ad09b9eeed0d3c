"""The frame and the parts of a self-contained page."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsatz_jax.data.files import PathLike, write_text
from unsatz_jax.report.saving import data_url

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


class Markup(str):
    """A table's cell that is HTML already. Any other is escaped."""


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def page(title: str, parts: Iterable[str], path: PathLike | None = None, *, style: str = "", script: str = "") -> str:
    """The HTML of the parts under a heading, which is saved if given a path.

    `style` and `script` name files of this package. The page's policy lets no other script run, and nothing load.
    """
    policy, ending = _POLICY, "</html>\n"
    if script:
        code = _asset(script)
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"
        ending = f'<script type="module">{code}</script>\n{ending}'
    text = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{_asset('page.css')}{style and _asset(style)}</style>\n"
        + "\n".join([f"<h1>{escape(title)}</h1>", *parts, ending])
    )
    if path is not None:
        write_text(path, text)
    return text


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def html_table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{cell if isinstance(cell, Markup) else escape(cell)}</{tag}>" for cell in cells)
        for tag, cells in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f'<div class="wide" tabindex="0"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


def gallery(found: Iterable[tuple[str, Figure]], least_width: int) -> str:
    figures = (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<img alt="{escape(caption)}" src="{data_url(figure)}"></figure>'
        for caption, figure in found
    )
    return f'<div class="pictures" style="--least: {least_width}rem">{"".join(figures)}</div>'


def panel(xlabel: str, ylabel: str, size: tuple[float, float] = (3.7, 2.7)) -> tuple[Figure, Axes]:
    # Fixed margins, since a layout engine would take most of the time of a report.
    figure, (width, height) = Figure(figsize=size), size
    bottom = 0.48 if xlabel else 0.28
    axes = figure.add_axes((0.72 / width, bottom / height, 1 - 0.8 / width, 1 - (bottom + 0.08) / height))
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
