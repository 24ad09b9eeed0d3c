"""Figures as files, and as text for a page."""

import base64
import io

from matplotlib import rc_context
from matplotlib.figure import Figure

from unsatz_jax.data.files import PathLike, replacing
from unsatz_jax.errors import DataError


def save(figure: Figure, path: PathLike | None) -> Figure:
    if path is not None:
        with replacing(path) as draft:
            try:
                figure.savefig(draft, dpi=130, format=draft.suffix[1:] or "png")
            except ValueError as error:
                raise DataError(f"cannot write {path}: {error}") from None
    return figure


def data_url(figure: Figure) -> str:
    drawing = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "unsatz"}):
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
