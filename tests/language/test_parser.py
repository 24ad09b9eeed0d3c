import math
import random

import pytest
from random_programs import damaged, expression, law

from unsatz_jax import ProgramError, parse
from unsatz_jax.language.expression import evaluate


def value_of(text, **values):
    return evaluate(parse(f"input x, z; output y = {text}").definitions[0].expression, {"pi": math.pi, **values})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -9),
        ("2^-1", 0.5),
        ("2^3^2", 512),
        ("2**x", 8),
        ("12/x/2", 2),
        ("12/x*2", 8),
        ("1 - x - 2", -4),
        ("1 - (x - 2)", 0),
        ("1e-1 + .5 + 2.", 2.6),
        ("round(2.5) + round(3.5) + round(-0.5)", 6),
        ("step(0) + sign(0) + 0^0", 1),
        ("cbrt(-8)", -2),
        ("max(1, x, 2) + min(x, 7)", 6),
        ("atan2(1, 0) - π/2 + arccos(1) + ln(1)", 0),
        ("where(x ≥ 3, 1, log(-1))", 1),
        ("2 × x − 1", 5),
        ("−x²", -9),
        ("2·x⁻¹ + (x + 1)²", 16 + 2 / 3),
        ("1.5×10⁻³", 0.0015),
        ("2^x²", 512),
    ],
)
def test_expressions_mean_what_they_do_in_mathematics(text, expected):
    assert value_of(text, x=3.0) == pytest.approx(expected)


def test_statements_come_in_any_order_and_continue_inside_brackets():
    scrambled = parse("dx/dt = (rate  # decay\n * x)\n\nrate = -k; x(0) = 1\r\nparam k in [0,\n inf]")
    assert scrambled == parse("param k in [0, inf]; x(0) = 1; rate = -k; x' = rate*x")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff```uz\nparam β in [0, inf]\nS′ = −β·S²\n```\n",
        "Sure :) Try:\n\n```python\nparam β ∈ [0, ∞]\ndS/dt = –β×S²\n```\nThen (1) run\n```bash\nunsatz fit\n```",
        "First\n~~~\nparam β in [0, inf]\n~~~\nand then\n~~~\nS' = -β*S^2\n~~~",
        "param 𝛽 in [0, inf]\n𝑑𝑆/𝑑𝑡 ＝ −𝛽⋅𝑆²\n```\n",
        "Cut short:\n```\nparam β in [0, inf]; S' = -β*S^2",
    ],
)
def test_a_pasted_program_is_read(text):
    assert parse(text) == parse("param β in [0, inf]; S' = -β*S^2")


def test_a_clause_covers_the_names_before_it():
    program = parse("param a, b = 2 in [0, 5], c, d per experiment in [1, 2*pi], e\noutput y = a")
    assert [p.bounds for p in program.params] == [(0, 5)] * 2 + [(1, 2 * math.pi)] * 2 + [(-math.inf, math.inf)]
    assert [p.per_experiment for p in program.params] == [False, False, True, True, False]
    assert [p.value for p in program.params] == [None, 2, None, None, None]


@pytest.mark.parametrize("name", ["S", "E", "I", "N", "gamma", "lambda", "β", "e", "inf", "sd", "per", "step", "time"])
def test_other_names_are_the_users(name):
    assert parse(f"param {name} in [0, inf]; output y = 2*{name}").params[0].name == name


def test_d_name_is_an_equation_only_with_a_differential():
    program = parse("dose = 3\ndx = -dose*x*dt + 2*dW_a - (x*dW_b + dW_a)/4\ndy = dW_a")
    assert (program.kind, program.predicted, program.increments) == ("sde", ("x", "y"), ("dW_a", "dW_b"))
    x, values = program.states[0], {"x": 2.0, "dose": 3.0}
    assert evaluate(x.drift, values) == -6
    assert {name: evaluate(value, values) for name, value in x.noise} == {"dW_a": 1.75, "dW_b": -0.5}


@pytest.mark.parametrize(
    ("text", "line", "column", "cure"),
    [
        ("param beta\nx' = -bta*x", 2, 7, "Did you mean beta?"),
        ("x' = 2x", 1, 7, "Write products with *"),
        ("x' = (1 + x\ny' = 1", 1, 6, "never closed"),
        ("x' = 1 +\n x", 1, 9, "put brackets around it"),
        ("x' = expp(x)", 1, 6, "Did you mean exp?"),
        ("x' = atan2(x)", 1, 6, "takes 2"),
        ("x'' = -x", 1, 3, "only first derivatives"),
        ("x' = x²^3", 1, 8, "unexpected"),
        ("x' = xⁿ", 1, 6, "Write a power as x^n"),
        ("x' = sin²(x)", 1, 10, "sin(x)^2"),
        ("x' = √x", 1, 6, "sqrt(x)"),
        ("x' = \\beta*x", 1, 6, "not LaTeX"),
        ("d²x/dt² = -x", 1, 2, "only first derivatives"),
        ("Try (this:\n```\nx' = k\n```", 3, 6, "k is not declared"),
        ("x' = x < 1", 1, 8, "where(a < b, x, y)"),
        ("x' = where(x, 1, 2)", 1, 6, "comparison"),
        ("output y = t", 1, 12, "input t"),
        ("param t; x' = t", 1, 7, "t is time"),
        ("input x\ny = 2*x", 2, 1, "output y"),
        ("a = b; b = a; output y = a", 1, 1, "in terms of itself"),
        ("param a; param a; output y = a", 1, 16, "declared twice"),
        ("x' = -x; x = 1", 1, 10, "x(0) = "),
        ("param a in [2, 1]; output y = a", 1, 7, "lower end first"),
        ("param a = 9, b in [0, 1]; output y = a", 1, 7, "outside its range"),
        ("param a in (0, 1); output y = a", 1, 12, "in [low, high]"),
        ("x(0) = 1; y(1) = 2; x' = y; y' = x", 1, 11, "share one time"),
        ("x(0) = y; x' = y; y' = x", 1, 8, "reads a state"),
        ("dx = x + dW_a", 1, 2, "Multiply each drift term by dt"),
        ("dx = sqrt(dt)*dW_a", 1, 2, "linear in dt"),
        ("x' = dW_a", 1, 6, "belongs only"),
        ("dx = dt + dW", 1, 11, "dW_something"),
        ("x' = 0; jump x += 1", 1, 14, "reads no input"),
        ("dx = -x; x(0) = 1", 1, 7, "Write dx/dt"),
        ("x' = 0; observe x sd -1", 1, 17, "must be positive"),
        ("x' = 0; observe z", 1, 17, "only states and outputs"),
        ("x' = 0; observe sin(x)", 1, 17, "not a scale"),
        ("const c = 9^9^9^9; output y = c", 1, 7, "too large"),
        ("output y = __import__('os')", 1, 23, "unexpected"),
    ],
)
def test_errors_give_the_place_and_the_cure(text, line, column, cure):
    with pytest.raises(ProgramError) as caught:
        parse(text)
    assert (caught.value.line, caught.value.column) == (line, column)
    assert cure in caught.value.reason
    *_, shown, caret = str(caught.value).split("\n")
    assert shown[4:] == text.split("\n")[line - 1] and caret.index("^") == 3 + column


@pytest.mark.parametrize(
    "text",
    [
        "output y = " + "(" * 10_000 + "1" + ")" * 10_000,
        "input x; output y = " + "-" * 10_000 + "x",
        "output y = " + "2^" * 10_000 + "2",
        "output y = " + "2/" * 10_000 + "2",
        "output y = " + "1+" * 30_000 + "1",
        "#" * 200_000,
        "dx = " + "x*" * 5000 + "(" + "+".join(f"dW_{i}" for i in range(100)) + ")",
        "dx = " + "+".join(f"dW_{i}" for i in range(201)),
        "output y = 1; param " + ", ".join(f"p{i}" for i in range(400)) + " in [0, " + "1+" * 1000 + "1]",
        "".join(f"x{i}' = 1\n" for i in range(201)),
        "output y = 1; param " + ", ".join(f"p{i}" for i in range(501)),
    ],
    ids=[
        "brackets",
        "signs",
        "powers",
        "quotients",
        "nodes",
        "bytes",
        "products",
        "increments",
        "bounds",
        "states",
        "parameters",
    ],
)
def test_what_is_past_a_limit_is_refused(text):
    with pytest.raises(ProgramError, match="limit of"):
        parse(text)


def test_long_sums_and_long_chains_of_definitions_are_not_deep():
    assert value_of("x" + " - x + 2*x" * 1000, x=1.0) == 1001
    chain = "".join(f"a{i + 1} = a{i} + 1\n" for i in reversed(range(3000)))
    assert len(parse(f"output y = a3000\n{chain}a0 = 0").definitions) == 3002


def test_programs_print_as_text_that_parses_to_the_same(examples):
    chance = random.Random(0)
    texts = [path.read_text() for path in examples.glob("*.uz")] + [law(chance) for _ in range(500)]
    texts += [
        f"input u; param k per experiment, s = 1e-7 in [0, inf]; state x in [-1, 1]; x(-2) = k*u; jump x -= u\n"
        f"dx = ({expression(chance, ['x', 't', 'k'], 2)})*dt - s*x/2*dW_x; observe log(x) sd s"
        for _ in range(50)
    ]
    for text in texts:
        program = parse(text)
        assert parse(str(program)) == program, text


def test_damaged_text_raises_only_our_own_error(examples):
    chance, texts = random.Random(1), [path.read_text() for path in sorted(examples.glob("*.uz"))]
    pieces = [
        *"()[],;='^*/+-<#\n \0²⁻é∞∈",
        "\n```\n",
        "dt",
        "dW_a",
        "in",
        "param",
        "inf",
        "1e999",
        "t",
        "observe",
        "where(",
    ]
    refused = 0
    for _ in range(1500):
        text = damaged(chance, chance.choice(texts), pieces)
        try:
            program = parse(text)
        except ProgramError:
            refused += 1
        else:
            assert parse(str(program)) == program
    assert 500 < refused < 1450
