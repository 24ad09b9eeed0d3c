import random
import subprocess
import sys

import pytest
import sympy
from random_programs import law

from unsatz_jax import ProgramError, parse


def test_sympy_form_has_definitions_and_constants_substituted():
    k, x = sympy.symbols("k x", real=True)
    forms = parse("const c = 2; param k; rate = c*k; x' = -rate*x; output y = sqrt(x)").to_sympy()
    assert {name: form.doit() for name, form in forms.items()} == {"x": -2 * k * x, "y": sympy.sqrt(x)}


def test_sympy_does_not_get_to_evaluate():
    forms = parse("input x; output a = x/x; output b = 9^9^9^9").to_sympy()
    assert forms["a"].free_symbols and forms["b"].is_Pow


def test_choices_inside_conditions():
    x, form = (
        sympy.Symbol("x", real=True),
        parse("input x; output y = where(where(x > 0, 1, 3) > round(x), 7, 8)").to_sympy()["y"],
    )
    assert [form.subs(x, value).doit() for value in (-1, 0.5, 1.5)] == [7, 7, 8]


def test_definitions_that_double_are_refused_when_substituted():
    doubling = "".join(f"a{i + 1} = max(a{i}, a{i} + 1)\n" for i in range(60))
    with pytest.raises(ProgramError, match="limit"):
        parse(f"input a0\n{doubling}output y = a60").to_sympy()


def test_latex():
    latex = parse("param β, k_in; x1(0) = 2e-7; x1' = -β*x1^2/(1 + k_in); dprey = (1 - prey)*dt + dW_a").to_latex()
    assert r"\frac{dx_{1}}{dt} &= \frac{-\beta \, x_{1}^{2}}{1 + k_{\mathrm{in}}}" in latex
    assert r"d\mathrm{prey} &= \left(1 - \mathrm{prey}\right) \, dt + dW_{a}" in latex
    assert r"2 \cdot 10^{-7}" in latex


def test_every_program_has_latex_with_balanced_braces():
    chance = random.Random(2)
    for text in ["input x; output y = x - 9^9^9^9*x", *(law(chance) for _ in range(200))]:
        latex = parse(text).to_latex()
        assert latex.count("{") == latex.count("}") and "y &= " in latex


def test_parsing_loads_no_heavy_library():
    code = (
        "import sys, unsatz_jax; unsatz_jax.parse('output y = 1'); print({'jax', 'pandas', 'sympy'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
