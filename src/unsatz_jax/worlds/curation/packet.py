"""A paper as one frozen text with numbered lines, which is all that the models see of it."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from unsatz_jax.errors import DataError
from unsatz_jax.worlds.curation.archives import DATA, TEX, suffix

MAX_CHARACTERS, MAX_DATA_CHARACTERS = 400_000, 20_000
_COMMENT = re.compile(r"(\\.)|%.*")
# An unclosed block runs to the end, as it does for TeX.
_UNPRINTED = re.compile(
    r"\\begin\{comment\}.*?(\\end\{comment\}|\Z)|^[ \t]*\\iffalse\b.*?(\\fi\b|\\else\b|\Z)|\\end\{document\}.*",
    re.DOTALL | re.MULTILINE,
)


class Line(NamedTuple):
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Packet:
    lines: tuple[Line, ...]
    left_out: tuple[str, ...] = ()

    @cached_property
    def text(self) -> str:
        """Each of the paper's lines follows a number, so none can pass for a heading or for our own words."""
        rows, file = [], None
        for number, line in enumerate(self.lines, 1):
            if line.file != file:
                rows.append(f"FILE {(file := line.file)!r}")
            rows.append(f"{number}| {line.text}")
        return "\n".join([*rows, *(f"FILE {name!r} is left out for its size" for name in self.left_out)]) + "\n"

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def origin(self, first: int, last: int) -> str:
        start, end = self.lines[first - 1], self.lines[last - 1]
        return f"{start.file}:{start.number}" + f"-{end.number}" * (last > first)


def _printed(tex: str) -> str:
    """Without comments, and with every line where it was."""
    tex = _COMMENT.sub(lambda found: found[1] or "", tex)
    return _UNPRINTED.sub(lambda found: "\n" * found[0].count("\n"), tex)


def packet_of(texts: dict[str, str]) -> Packet:
    lines, left_out, size = list[Line](), [], 0
    has_tex = any(suffix(name) in TEX for name in texts)
    for name in sorted(texts, key=lambda n: ("\\documentclass" not in texts[n], suffix(n) not in TEX, n)):
        text = re.sub(r"\r\n?", "\n", texts[name])
        shown = "".join(character if character.isprintable() else "?" for character in name)
        is_data = suffix(name) in DATA or (has_tex and suffix(name) not in TEX)
        if is_data and (len(text) > MAX_DATA_CHARACTERS or "\0" in text):
            left_out.append(shown)
            continue
        if "\0" in text and suffix(name) != ".pdf":
            raise DataError(f"{shown} is not UTF-8 text. Save it as UTF-8.")
        if suffix(name) in TEX:
            text = _printed(text)
        elif suffix(name) == ".csv":
            text = text.replace(",", ", ")  # or two cells could read as one number with thousands
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise DataError(f"a packet has at most {MAX_CHARACTERS:,} characters. Remove what is not needed.")
        # A PDF's text may hold lone surrogates, which cannot be saved.
        rows = (" ".join(row.split()) for row in text.encode(errors="replace").decode().split("\n"))
        lines += (Line(shown, number, row) for number, row in enumerate(rows, 1) if row)
    if not lines:
        raise DataError("it has no text")
    return Packet(tuple(lines), tuple(left_out))
