"""A program's equations as MathML, which browsers set without any script."""

from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

from unsatz_jax.language.latex import latex_rows
from unsatz_jax.language.program import Program

_SIGNS = ("&#x0002B;", "&#x02212;", "&#x0003D;")  # + − =


def equations_html(program: Program) -> str:
    return "\n".join(f'<p class="equation">{_wrapping(row.replace("&=", "=", 1))}</p>' for row in latex_rows(program))


def _wrapping(latex: str) -> str:
    """A browser does not break a line inside a formula, so each term is a formula of its own."""
    terms: list[Element] = []
    after_sign = False
    for child in convert_to_element(latex)[0]:
        is_sign = child.tag == "mo" and child.text in _SIGNS
        if not terms or (is_sign and not after_sign):
            # An empty first operand gives the sign the spacing that it has between two terms.
            terms.append(Element("math", displaystyle="true"))
            terms[-1].append(Element("mi"))
        terms[-1].append(child)
        after_sign = is_sign
    written = (tostring(term, encoding="unicode", short_empty_elements=False) for term in terms)
    return "<wbr>".join(written).replace("&amp;#x", "&#x")
