"""The frame and the parts of a self-contained page."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsatz_jax.data.files import PathLike, replacing
from unsatz_jax.report.saving import data_url


def page(title: str, parts: Iterable[str], path: PathLike | None = None) -> str:
    """The HTML of the parts under a heading, which is saved if given a path."""
    style = (files(__package__) / "page.css").read_text(encoding="utf-8")
    text = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{style}</style>\n"
        + "\n".join([f"<h1>{escape(title)}</h1>", *parts, "</html>\n"])
    )
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    return text


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def html_table(rows: list[list[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        for tag, cells in zip(["th", *["td"] * len(rows)], rows, strict=False)
    )
    return f'<div class="wide"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'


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
