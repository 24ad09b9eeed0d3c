"""The numbers that a text states, each read whole, in TeX or in plain writing."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_PLAIN = r"(?:\d{1,40}(?:\.\d{1,40})?|\.\d{1,40})"
# In this order. None takes a line end away, so that a number's line is known.
_REWRITES = [
    (r"\\(?:label|[a-zA-Z]{0,4}ref|cite[a-z]*|tag|[hv]space|includegraphics)\*?(?:\[[^]\n]{0,200}])?\{[^{}\n]*}", " "),
    (r"\\(?:begin|end)\{[a-z*]*}|\\\\(?:\[[^]\n]{0,20}])?", " ; "),
    (r"\b(?:Eqs?|Figs?|Refs?|Secs?|Equation|Figure|Table|Section)\.?[ ~]?\(?\d+(?:\.\d+)*", " "),
    (r"\\[dt]?frac ?(\d) ?(\d)", r"{\1}/{\2}"),
    (r"(?<=\d)(?:\\[,;]|\{,}|[\u2009\u202f])(?=\d{3}(?!\d))", ""),
    (r"(?<=\d)\{[,.]}(?=\d)", "."),
    (r"\$|\\(?:left|right)\b|\\!", ""),
    (r"\\[,;: ]|~|\\q?quad\b", " "),
    (r"[−–‐‑﹣－]|\\textminus\b ?|\{-}", "-"),
    (r"\\(?:times|cdot)(?![a-zA-Z])|[·⋅∙]", "×"),
    (r"(?<=×) ?\{10}", "10"),
    (r"<sup>([-+\d.]{1,9})</sup>|(?<=×10)(-\d+)|(?<=× 10)(-\d+)", r"^{\1\2\3}"),  # a PDF's text raises nothing
    (r"\\pm(?![a-zA-Z])|\+/?-", "±"),
    (r"\\%|(?:}\{)?\\percent\b|\bper ?cent\b", "%"),
    (r"\\(?:text|mathrm|rm) ?\{ ?([eE%]) ?}", r"\1"),
    (r"\\[a-zA-Z]+", " @ "),
    (r"_(?:\{[^{}\n]*}|\d)", "_"),
    (r"(?<=\d)_?\^\{\+[\d.]+}_?", ""),  # an uneven uncertainty
]  # fmt: skip
_POWER = r"10\s?(?:\^|\*\*)\s?(?:[{(]\s?(?P<N>[-+]?\s?\d{1,3})\s?[})]|(?P<M>[-+]?\d{1,3})(?!\.?\d))"
_NUMBER = re.compile(
    r"(?<![^\W_])(?<![\d.])(?:"
    + _POWER.replace("<N>", "<bare>").replace("<M>", "<bare2>")
    # Between brackets, commas part the items of a list.
    + rf"|(?P<digits>(?<![\[{{(,])[1-9]\d{{0,2}}(?:,\d{{3}}){{1,9}}(?:\.\d{{1,40}})?(?!,?\d)|{_PLAIN})"
    + rf"(?:\(\d[\d.]{{0,9}}\)){{0,2}}(?:[eE](?P<e>[-+]?\d{{1,3}}))?(?:\s?±\s?{_PLAIN}){{0,2}}"
    + rf"(?:\s?[)}}]?\s?[×x*]\s?{_POWER})?)(?P<percent>\s?\)?\s?%)?(?P<rest>(?:\.?\d)*)"
)
_RANGE = re.compile(r"\s?(?:-{1,3}|to|and)\s?")


class Numeral(NamedTuple):
    """`power` marks a whole exponent, which is as likely to be a unit's as a law's."""

    value: float
    line: int
    percent: bool = False
    power: bool = False

    def states(self, value: float, *, percent: bool = False) -> bool:
        """Whether this is the value of a quantity, whose unit may be percent."""
        own = self.value / 100 if self.percent and not percent else self.value
        return not self.power and math.isclose(own, value, rel_tol=1e-12)

    def has_size(self, value: float) -> bool:
        """Whether this is a number of a formula or of a sentence, where a sign may be an operator."""
        sizes = (self.value, self.value / 100) if self.percent else (self.value,)
        return any(math.isclose(abs(size), abs(value), rel_tol=1e-12) for size in sizes)


def _is_negative(before: str) -> bool:
    """A dash is a sign after an opening or a relation, or between a space and its number. Else it joins two things."""
    return bool(re.search(r"(?:[=(<>\[{,:;&|≈∼≃≤≥^@×/]\s*-\s*|\s-)\(?\Z", before))


def _exponent(found: re.Match[str]) -> str:
    return "".join(next((found[name] for name in ("bare", "bare2", "N", "M", "e") if found[name]), "").split())


def numerals(text: str) -> Iterator[Numeral]:
    """Uncertainties, subscripts, references and the digits of names are no numbers. Lines count from zero."""
    text = re.sub(r"[⁻⁺]?[⁰¹²³⁴-⁹]+", lambda found: f"^{{{found[0].translate(_RAISED)}}}", text)
    for pattern, plain in _REWRITES:
        text = re.sub(pattern, plain, text)
    text = re.sub(r"[^\S\n]+", " ", " " + text).replace(" \n", "\n").replace("\n ", "\n")
    matches, line, position = list(_NUMBER.finditer(text)), 0, 0
    for found, following in zip(matches, [*matches[1:], None], strict=False):
        line, position = line + text.count("\n", position, found.start()), found.start()
        before, exponent, percent = text[max(0, position - 12) : position], _exponent(found), found["percent"]
        # The start of a range shares its end's percent sign, and in brackets its power of ten.
        if following and not exponent and _RANGE.fullmatch(text, found.end(), following.start()):
            exponent = _exponent(following) if re.search(r"\)\s?×", following[0]) else ""
            percent = percent or following["percent"]
        value = float(f"{(found['digits'] or '1').replace(',', '')}e{exponent or 0}")
        if found["rest"] or not math.isfinite(value):  # a version or a date, such as 1.2.3
            continue
        power = value.is_integer() and bool(re.search(r"\^\s?[{(]?\s?[-+]?\s?\Z", before))
        for sign in (1, -1) if before.rstrip().endswith("±") else (-1 if _is_negative(before) else 1,):
            yield Numeral(sign * value, line, bool(percent), power)
