"""A program means the same compiled alone, interpreted in a batch, and in sympy."""

import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sympy
from random_programs import law

import unsatz_jax as uz
from unsatz_jax.engine.instructions import INSTRUCTIONS
from unsatz_jax.engine.interpreter import Interpreter
from unsatz_jax.engine.runtime import launch
from unsatz_jax.engine.tape import Section, lower_to_tape
from unsatz_jax.language.expression import evaluate
from unsatz_jax.language.operators import FUNCTIONS, OPERATORS

XS = np.array([-1.37, -0.41, 0.23, 0.83, 2.19])


def interpreted(shape, xs, item):
    interpreter = Interpreter(shape, item[0])
    registers = interpreter.with_params(item[1][:, None] * jnp.ones_like(xs), derivatives=True)
    registers = interpreter.run(interpreter.feed(registers, jnp.stack([xs, xs])), Section.START)
    return interpreter.read(interpreter.run(registers, Section.ROW), item[0].readouts)[0, :3]


def batched(programs, xs=XS, gpu=None):
    """[program, (value, d/da, d/db), x], from one call of one kernel."""
    lowered = [lower_to_tape(program, ["y"]) for program in programs]
    (shape,) = {each.shape._replace(opcodes=len(INSTRUCTIONS)) for each in lowered}
    values = np.array([[p.value for p in program.params] + [0, 0] for program in programs])
    tapes = jax.tree.map(lambda *leaves: np.stack(leaves), *(each.tape for each in lowered))
    with jax.default_device("cpu"):
        return np.asarray(launch(interpreted, shape, xs, (tapes, values), len(programs), gpu=gpu))


def alone(program):
    def y(model):
        return jnp.broadcast_to(model.outputs({"x": XS})["y"], XS.shape)

    model = uz.lower(program)
    slopes = jax.jacrev(y)(model).params
    return np.array([y(model), slopes["a"], slopes["b"]])


def in_sympy(program, x):
    """The value, and derivatives by differences in 60 digits, which need no rule for any function."""
    form, (a, b) = program.to_sympy()["y"], (sympy.Float(p.value, 60) for p in program.params)
    form = form.xreplace({number: sympy.Float(number, 60) for number in form.atoms(sympy.Float)})
    symbols, h = sympy.symbols("a b x", real=True), sympy.Float("1e-20", 60)

    def at(a, b):
        return form.xreplace(dict(zip(symbols, (a, b, sympy.Float(x, 60)), strict=True))).doit().evalf(60)

    return [
        float(at(a, b)),
        float((at(a + h, b) - at(a - h, b)) / (2 * h)),
        float((at(a, b + h) - at(a, b - h)) / (2 * h)),
    ]


def each_function():
    for name in sorted(set(FUNCTIONS.values())):
        arguments = {1: "a*x + b/9", 2: "a*x + 1, b - x", 3: "a < x, a*log(x), b*x"}.get(
            OPERATORS[name].arity, "a, x*b, 0.5"
        )
        yield f"input x; param a = 0.57, b = 1.43; output y = {name}({arguments})"


def test_values_and_derivatives_agree_alone_in_a_batch_and_in_sympy(float64):
    chance = random.Random(0)
    programs = [uz.parse(text) for text in [*each_function(), *(law(chance) for _ in range(80))]]
    compared = 0
    for program, ours in zip(programs, batched(programs), strict=True):
        values = {"pi": math.pi} | {v.name: v.value for v in program.params + program.consts}
        plain = []
        for x in XS:
            known = values | {"x": x}
            for definition in program.definitions:
                known[definition.name] = evaluate(definition.expression, known)
            plain.append(known["y"])
        np.testing.assert_allclose(ours[0], plain, rtol=1e-9, atol=1e-12, err_msg=str(program))
        defined = np.isfinite(ours[0])
        other = alone(program)
        np.testing.assert_allclose(other[0], ours[0], rtol=1e-9, atol=1e-12, err_msg=str(program))
        np.testing.assert_allclose(other[1:, defined], ours[1:, defined], rtol=1e-8, atol=1e-11, err_msg=str(program))
        for i in np.flatnonzero(defined):
            np.testing.assert_allclose(
                ours[:, i], in_sympy(program, XS[i]), rtol=1e-8, atol=1e-11, err_msg=str(program)
            )
            compared += 1
    assert compared > 400


def test_a_gpu_gives_the_same_values_and_derivatives(float64, gpu):
    chance = random.Random(0)
    programs = [uz.parse(text) for text in [*each_function(), *(law(chance) for _ in range(80))]]
    np.testing.assert_allclose(batched(programs, gpu=gpu.gpu), batched(programs), rtol=1e-8, atol=1e-11)


def test_every_function_is_right_when_it_is_vectorised(float64):
    programs = [uz.parse(text) for text in each_function()]
    narrow = batched(programs)
    np.testing.assert_allclose(batched(programs, np.resize(XS, 64))[..., 55:60], narrow, rtol=1e-12)
    for program, expected in zip(programs, narrow, strict=True):
        np.testing.assert_allclose(uz.simulate(program, pd.DataFrame({"x": XS}))["y"], expected[0], rtol=1e-12)


def outputs(expressions):
    text = "input zero, nan\n" + "\n".join(f"output y{i} = {e}" for i, e in enumerate(expressions))
    return uz.simulate(
        text.replace("input zero, nan", "input zero; nan = log(zero - 1)"), pd.DataFrame({"zero": [0.0]})
    ).iloc[0, 1:]


def test_what_is_undefined_at_any_node_is_undefined():
    expressions = ["0*log(-1)", "zero/zero", "exp(-1/zero)", "exp(log(zero))", "nan^0", "1^nan", "max(1, nan)"]
    expressions += ["min(nan, 1)", "step(nan)", "sign(nan)", "where(nan < 1, 1, 1)", "where(nan != 1, 1, 1)"]
    expressions += ["atan(zero^-1)", "atan(zero^-1.5)", "(zero - 8)^(1/3)", "atan(atanh(zero + 1))", "atan(cot(zero))"]
    expressions += ["exp(log1p(zero - 1))", "hypot(exp(1000 + zero), nan)", "atan(1/0)", "nan - nan"]
    assert outputs(expressions).isna().all()


def test_edges_of_domains_are_defined():
    expected = {"zero^0": 1, "zero^1.5": 0, "(zero - 2)^9": -512, "1/(1 + exp(1000 + zero))": 0, "round(zero + 2.5)": 2}
    expected |= {"where(zero < 1, 7, nan)": 7, "sqrt(zero)": 0, "step(zero)": 0, "9^9^9^9": math.inf}
    assert outputs(expected).tolist() == list(expected.values())


def test_only_the_chosen_branch_counts_for_derivatives(float64):
    program = uz.parse("input x; param a = 0.5, b = 2; output y = where(x > 0, sqrt(a*x)*log(b*x), a*b*x)")
    for result in (alone(program), batched([program])[0]):
        np.testing.assert_allclose(result[1:, :2], [2 * XS[:2], 0.5 * XS[:2]])


def test_definitions_that_double_stay_small():
    doubling = "".join(f"a{i + 1} = a{i} + a{i}\n" for i in range(200))
    program = uz.parse(f"input a0\n{doubling}output y = a200")
    assert lower_to_tape(program, ["y"]).tape.lengths.sum() == 200
    assert uz.simulate(program, pd.DataFrame({"a0": [1.0]}))["y"][0] == pytest.approx(2.0**200)
    assert len(str(program)) + len(program.to_latex()) < 20_000
