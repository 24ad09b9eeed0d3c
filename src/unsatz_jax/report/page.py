"""The frame of a self-contained page."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files

from unsatz_jax.data.files import PathLike, replacing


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
