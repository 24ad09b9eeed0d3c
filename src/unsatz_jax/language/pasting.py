"""Undoing what chats, papers and word processors do to a program. Each character keeps its place, for errors."""

import re
import unicodedata

_LOOKALIKES = {
    "-": "−–—‐‑‒",
    "*": "×·⋅∗∙✕⨯",
    "/": "÷∕⁄",
    "'": "’′ʹ",
    "μ": "µ",
    "Δ": "∆",
    " ": "\ufeff\u200b\u2060\u2061",
}
_PLAIN = {ord(sign): plain for plain, signs in _LOOKALIKES.items() for sign in signs}
_STYLED = re.compile("[\U0001d400-\U0001d7ff\u210e\uff01-\uff5e]")  # mathematical italics and bold, and full width
_FENCE = re.compile(r"^[ \t]*(?:`{3,}+|~{3,}+)[ \t]*+([\w-]*)[ \t]*$", re.MULTILINE)
_NOT_PROGRAMS = ("bash", "sh", "shell", "console", "csv", "json", "latex")


def with_plain_signs(text: str) -> str:
    if text.isascii():
        return text
    return _STYLED.sub(lambda styled: unicodedata.normalize("NFKC", styled[0]), text).translate(_PLAIN)


def without_prose(text: str) -> str:
    """The text with spaces in place of Markdown fences, and of all that stands outside them."""
    fences = list(_FENCE.finditer(text)) if "```" in text or "~~~" in text else []
    if not fences:
        return text
    if len(fences) == 1 and not text[fences[0].end() :].strip():  # the opening fence was not copied
        return text[: fences[0].start()].ljust(len(text))
    ends = [*(fence.start() for fence in fences[1::2]), len(text)]
    kept = ""
    for opening, end in zip(fences[::2], ends, strict=False):
        if opening[1].lower() not in _NOT_PROGRAMS:
            kept = kept.ljust(opening.end()) + text[opening.end() : end]
    return kept.ljust(len(text))
