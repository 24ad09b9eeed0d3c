"""Whole programs: ranges, parameters, equations, limits, undefined points and the command."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import unsatz_jax as uz
from unsatz_jax.cli.main import main
from unsatz_jax.language.equivalence import undefined_point

YES, NO, OPEN = "equivalent", "not_equivalent", "inconclusive"
DOSED = "input dose; gut(0) = 0; c(0) = 0; jump gut += dose; gut' = -2*gut; c' = 2*gut - 0.3*c; output y = c/4"


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ("input x in [0, 5]; output y = abs(x)", "input x; output y = x", YES),
        ("input x in [-5, 5]; output y = abs(x)", "input x in [0, 9]; output y = x", YES),
        ("input x in [-0.01, 5]; output y = abs(x)", "input x; output y = x", NO),
        ("input x; param a = 2; output y = a*x", "input x; const b = 2; output y = x*b", YES),
        ("input x; param a; output y = a*x", "input x; param b; output y = b*x", NO),
        ("input x; param a in [0, 9]; output y = sqrt(a^2)*x", "input x; param a; output y = a*x", YES),
        ("input x, decoy; output y = x + 0*decoy", "input x; output y = x", YES),
        ("input x; unused = log(x); output y = x", "input x; output y = x", YES),
        ("input x; output y = x; output z = 2*x", "input x; output z = x + x; output y = x", YES),
        ("input x; output y = x; output z = 2*x", "input x; output z = 3*x; output y = x", NO),
        ("input x; output y = x", "input x; output z = x", NO),
        ("input t; output x = exp(-t)", "x(0) = 1; x' = -x", OPEN),
        ("x(0) = 1; x' = x*(1 - x)", "x(0) = 0.5*2; x' = x - x^2", YES),
        ("x(0) = 1; x' = -x", "x(0) = 2; x' = -x", NO),
        ("x(0) = 1; x' = -x", "x(0) = 1; x' = -x + 1e-6*t", NO),
        ("x(0) = 1; x' = -x*abs(t)", "x(0) = 1; x' = -x*t", YES),
        ("x(0) = 1; x' = -x", "x(1) = 1; x' = -x", OPEN),
        ("x(0) = 1; x' = -x", "x' = -x", OPEN),
        ("state x in [0, inf]; x' = -abs(x)", "x' = -x", YES),
        ("x(0) = 1; x' = -x", "u(0) = 1; u' = -u; output x = u", YES),
        ("x(0) = 1; x' = -x", "u(0) = 1; u' = -2*u; output x = u", NO),
        ("x(0) = 1; x' = -x", "u(0) = 0.5; u' = -u; output x = 2*u", OPEN),
        ("x(0) = 1; x' = -x", "u(0) = 1; u' = -u; output x = 2*u", NO),
        ("x' = v; v' = -x", "x' = w; w' = -x", YES),
        ("x' = v; v' = -x", "x' = 2*w; w' = -x/2", OPEN),
        ("x' = v; v' = -x", "x' = v; v' = -2*x", NO),
        ("x' = -x", "x' = -x; unseen' = x", YES),
        (DOSED, "input dose; u(0) = 0; a(0) = 0; jump u += dose; u' = -2*u; a' = 2*u - 0.3*a; output y = a/4", YES),
        (DOSED, DOSED.replace("+= dose", "+= 2*dose").replace("c/4", "c/8"), OPEN),
        ("input d; x' = -x; jump x += d", "input d; x' = -x; jump x += 2*d", NO),
        ("input d; x' = -x; jump x += d", "input d; x' = -x", OPEN),
        ("dx = -x*dt + 0.5*dW_a", "dx = -x*dt - 0.3*dW_b + 0.4*dW_c", YES),
        ("dx = -x*dt + 0.5*dW_a", "dx = -x*dt + 0.6*dW_a", NO),
        ("dx = -x*dt + 0.5*dW_a", "x' = -x", NO),
        ("dx = -x*dt + x*dW_a", "dx = -x*dt + abs(x)*dW_a", YES),
        ("dx = dW_a; dy = dW_a", "dx = dW_a; dy = dW_b", NO),
        ("dx = dW_a; dy = dW_b", "dx = cos(x)*dW_a + sin(x)*dW_b; dy = cos(x)*dW_b - sin(x)*dW_a", YES),
        ("state x in [0, 1]; dx = dW_a", "dx = dW_a", OPEN),
    ],
)  # fmt: skip
def test_verdicts(first, second, verdict):
    assert uz.equivalent(first, second).verdict == uz.equivalent(second, first).verdict == verdict


def test_ranges_override_the_declared_ones():
    first, second = "input x in [-1, 1]; output y = x^2", "input x; output y = 3*x - 2"
    assert uz.equivalent(first, second, ranges={"x": frozenset([1, 2])}).verdict == YES
    assert uz.equivalent(first, second, ranges={"x": frozenset([1, 2, 5])}).witness == {"x": 5}
    assert uz.equivalent(first, second, ranges={"x": (1, 2)}).verdict == NO
    assert uz.equivalent("u' = abs(u); output x = u", "x' = x", ranges={"u": (0, 1)}).verdict == YES
    with pytest.raises(uz.DataError, match=r"or state X\. Did you mean x"):
        uz.equivalent(first, second, ranges={"X": (1, 2)})


def test_one_compared_name_needs_no_list():
    assert uz.equivalent("output conc = 1, z = 2", "output conc = 1, z = 3", compared="conc").verdict == YES


def test_only_the_compared_names_count():
    first, second = "x' = v; v' = -x", "x' = 1.01*v; v' = -x"
    assert uz.equivalent(first, second).verdict == NO
    result = uz.equivalent(first, second, compared=["x"])
    assert (result.verdict, result.same_form) == (OPEN, True)
    assert uz.equivalent("output a = 1; output b = 2", "output a = 1; output b = 3", compared=["a"]).verdict == YES


def test_five_hidden_states_in_reverse_order():
    def ring(names, gain):
        lines = [f"{name}' = {gain}*{names[i - 1]} - {i + 1}*{name}" for i, name in enumerate(names)]
        return "; ".join([*lines, f"x' = {names[0]}"])

    assert uz.equivalent(ring("abcde", "2"), ring("qponm", "sqrt(4)")).verdict == YES


def test_fitted_equations_with_renamed_hidden_states_keep_the_form():
    first, second = "a' = -2*a; b' = 2*a - b; x' = b - x", "q' = -2.02*q; p' = 1.99*q - p; x' = p - 1.01*x"
    assert uz.equivalent(first, second).same_form


@pytest.mark.parametrize(
    "options",
    [{"seconds": 0}, {"seconds": math.nan}, {"tolerance": -1}, {"compared": ["z"]}, {"compared": []},
     {"ranges": {"x": (2, 1)}}, {"ranges": {"x": frozenset()}}],
)  # fmt: skip
def test_bad_options(options):
    with pytest.raises(uz.DataError):
        uz.equivalent("input x; output y = x", "input x; output y = x", **options)


def chain(first, link, length):
    lines = [f"q0 = {first}", *(f"q{i + 1} = {link.replace('q@', f'q{i}')}" for i in range(length))]
    return "input a, b, c, d\n" + "\n".join(lines) + f"\noutput y = q{length}"


def total(term, count):
    return " + ".join(term.format(i=i) for i in range(count))


def cycle(name, stride):
    return "".join(f"{name}{i}' = {name}{(i * stride + 1) % 199}\n" for i in range(199)) + f"x' = {name}0"


KINK, CHOICE = "(a - {i}*b^2 + sin({i}*a))", "where(q@ > b, log(q@), sqrt(q@))"
SQUARE = "a^2 + 2*a*b + b^2 + (c + d)*(c + d + 2*a + 2*b)"
HARD = {
    "tower": ("output y = 9^9^9^9", "output y = 9^9^9^9*1"),
    "power": (chain("a + b + c + d", "q@^500", 1), chain(SQUARE, "q@^250", 1)),
    "doubling": (chain("a + b", "q@*q@ + c", 2000), chain("a + 2*b - b", "q@^2 + c", 2000)),
    "choices": (chain("a", CHOICE, 1000), chain("a + 0", CHOICE, 1000)),
    "nesting": (chain("a", "sin(q@)", 4000), chain("a*1", "sin(q@)", 4000)),
    "towers": (chain("a", "exp(q@)", 50), chain("a*1", "2^(q@/log(2))", 50)),
    "kinks": (chain(total(f"abs{KINK}", 300), "", 0), chain(total(f"{KINK}*sign{KINK}", 300), "", 0)),
    "noise": ["".join(f"dx{i} = {total(term, 25)}\n" for i in range(200)) for term in ("2*dW_{i}", "-2*dW_{i}")],
    "hidden": (cycle("u", 1), cycle("v", 3)),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_pairs_are_answered_in_time(name):
    first, second = map(uz.parse, HARD[name])
    start = time.monotonic()
    assert uz.equivalent(first, second, seconds=0.5).verdict != NO
    assert time.monotonic() - start < 5


def test_threads_give_the_same_answers():
    jobs = [uz.parse(f"input x in [1, 2]; output y = erf(x)*sin(x + 1) + 1e-{n}*x") for n in range(3, 30, 2)]
    law = uz.parse("input x; output y = sin(1 + x)*erf(x)")
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: uz.equivalent(job, law, seconds=60), jobs))
    assert together == [uz.equivalent(job, law, seconds=60) for job in jobs]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("1/(x - 0.37)", 0.37),
        ("1/(x^2 - 2)^2", math.sqrt(2)),
        ("tan(x)", math.pi / 2),
        ("log(x - 0.2)", 0.2),
        ("0*sqrt((x - 1.3)^2 - 1e-12)", 1.3),
        ("1/((x - 1.1)^2 + (z - 0.7)^2)", 1.1),
        ("where(x > 1, 1/(x - 1), 0)", 1),
        ("exp(355*x)", 2),
        ("sqrt(max(x - z, 0))", None),
        ("((x - 0.2)/1.8)^1.5", None),
        ("((x - 0.2)/1.8)^(1 + abs(z))", None),
        ("1/(x*x - 2*x + 1.01)", None),
        ("where(x != 1, sin(x - 1)/(x - 1), 1)", None),
        ("where(x > 1, sqrt(x - 1), 0)", None),
        ("asin(x/2)", None),
    ],
)
def test_undefined_points(text, place):
    point = undefined_point(uz.parse(f"input x, z; output y = {text}"), {"x": (0.2, 2.0), "z": (0.2, 2.0)})
    assert (point and point["x"]) == pytest.approx(place, abs=1e-3)


def test_undefined_points_among_allowed_values():
    law = uz.parse("input n in [0, 9]; output y = 1/(n - 3)")
    assert undefined_point(law, {"n": frozenset([1, 2, 4])}) is None
    assert undefined_point(law, {"n": frozenset([1, 3, 4, 8])}) == {"n": 3}


def test_command(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(["equivalent", *arguments])
        return exit_.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "root.uz").write_text("input x in [1, 4]; output y = sqrt(x)")
    (tmp_path / "fit.uz").write_text("input x; output y = 1.01*x^0.499")
    (tmp_path / "far.uz").write_text("input x in [5, 6]; output y = x")
    (tmp_path / "tree.json").write_text('{"outputs": {"y": {"op": "power", "args": [{"var": "x"}, 0.5]}}}')
    (tmp_path / "broken.json").write_text('{"outputs": ')
    (tmp_path / "wrong.json").write_text('{"outputs": {"y": {"op": "nope", "args": [1]}}}')
    code, out, _ = run("root.uz", "tree.json", "--json")
    assert (code, json.loads(out)["verdict"], json.loads(out)["witness"]) == (0, YES, None)
    code, out, _ = run("root.uz", "fit.uz")
    assert code == 0 and out.startswith("verdict: not_equivalent\nsame_form: true\n") and "witness: x = " in out
    assert not json.loads(run("root.uz", "fit.uz", "--json", "--tolerance", "0.001")[1])["same_form"]
    for bad in ("missing.uz", "broken.json", "wrong.json", "far.uz"):
        code, out, err = run("root.uz", bad, "--json")
        assert (code, out) == (2, "") and err.startswith("error: ")
