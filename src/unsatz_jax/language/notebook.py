"""Results as HTML for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape


def card(heading: str, rows: Sequence[Sequence[str]], notes: Iterable[str] = ()) -> str:
    """A heading, a table whose first row is its header, and notes. All are shown as text, never as HTML or TeX."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    table = f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>" if body else ""
    below = "".join(f"<p>{escape(note)}</p>" for note in notes)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(heading)}</b></p>{table}{below}</div>'
