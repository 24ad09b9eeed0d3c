"""What to say where the parser stops: the likely mistake, and its cure."""

import re

# Common mistakes, as patterns over the statement with ▸ at the place where the parser stopped.
_MISTAKES = (
    (r"^\s*(param|const|input|state|output|jump|observe)\s*▸[=/'(]", "this word is a keyword. Use another name."),
    (r"^\s*(param\w+|var\w*|constants?|inputs|states|outputs|let|def) +▸\w",
     "declarations start with param, const, input, state or output"),
    (r"^\s*▸[-+*/^]", "a statement ends with its line. Put brackets around an expression to continue it."),
    (r"^\s*(param|const|input|state|output)\b.*,\s*▸$", "to go on declaring, repeat the keyword on the next line"),
    (r"▸(\\[A-Za-z([]|[${])", "write plain text, not LaTeX: beta*x_1^(n + 1)/2"),
    (r"▸√", "write a root as sqrt(x)"),
    (r"▸\\", "to continue on the next line, put brackets around the expression"),
    (r"[-+*/^=,(]\s*▸\|", "write an absolute value as abs(x)"),
    (r"\b(sin|cos|tan|exp|log|ln|sqrt|tanh)( +▸\w|(\^\d|[²³]|⁻¹)▸\()",
     "write a function with brackets, as in sin(x)^2"),
    (r"where\(\s*\([^(),]*▸[<>=!]", "write the condition without brackets: where(a < b, x, y)"),
    (r"[-+*/^=,]\s*▸$", "something is missing here. To continue on the next line, put brackets around it."),
    (r"'▸'|^\s*d▸?[\^²]", "only first derivatives exist. Add a state: x' = v; v' = ..."),
    (r"▸[¹²³⁰-⁹⁺⁻]", "write this power with ^, as in x^(n - 1)"),
    (r"^\s*jump\b", "write a jump as: jump gut += dose"),
    (r"^\s*observe\b", "write: observe y, observe log(y), or observe y sd s"),
    (r"▸(if|else)\b|▸\?", "write a choice as where(a < b, x, y)"),
    (r"▸(and|or)\b|▸[&|]|[<>][^,]*▸[<>]", "a condition is one comparison. Nest calls of where to combine them."),
    (r"^[^=]*\w\s*▸==", "write a definition with a single ="),
    (r"▸([<>≤≥≠]|[=!]=)", "a comparison belongs in where(a < b, x, y); a range is written in [low, high]"),
    (r"\bin\s*▸|\bin\s*\[[^]]*▸|^\s*(param|input|state)\b.*▸\[[^]]*,", "write a range as: in [low, high]"),
    (r"\bper\s*▸", "write: per experiment"),
    (r"^\s*(param|input|state)\b[^=]*\w +▸\w", "separate names with commas"),
    (r"[a-z]▸\.[a-z]", "call functions by their bare names, as in exp(x)"),
    (r"=.*[\w)]\s*▸[\w(]", "an operator is missing here. Write products with *, as in 2*x."),
    (r"=.*▸\[", "use round brackets in expressions. Square ones hold ranges and units."),
    (r"=.*[0-9]▸,[0-9]", "write numbers with a decimal point and no thousands separator"),
    (r"=.*▸=", "a statement has one =. Separate statements with a new line or ;"),
    (r"^[^=]*▸", "a statement is a declaration, name = ..., dx/dt = ... or x(0) = ..."),
)  # fmt: skip


def diagnose(code: str, offset: int) -> str:
    before = re.split(r"[\n;]", code[max(0, offset - 200) : offset])[-1]
    after = re.split(r"[\n;]", code[offset : offset + 200])[0].rstrip()
    found = re.match(r"\w+|.", after)
    unexpected = f"unexpected {found[0][:30]!r}" if found else "unexpected end of the statement"
    for pattern, cure in _MISTAKES:
        if re.search(pattern, f"{before}▸{after}"):
            return f"{unexpected}: {cure}"
    return f"{unexpected}: a number, a name or an operator belongs here"
