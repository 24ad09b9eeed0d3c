from itertools import combinations
from random import Random

import numpy as np
import pytest
from random_programs import expression
from scipy.linalg import expm

import unsatz_jax as uz
from unsatz_jax.discovery.baselines import canonical_form
from unsatz_jax.discovery.design import disagreement, next_point
from unsatz_jax.discovery.forms import free, rewritten, tidy, values_of
from unsatz_jax.discovery.interface import Interface
from unsatz_jax.discovery.smoothing import smoothed_path
from unsatz_jax.discovery.subsets import best_subsets
from unsatz_jax.discovery.tangent import Tangent
from unsatz_jax.discovery.terms import Library, monomials
from unsatz_jax.engine.schedule import Rows
from unsatz_jax.language.expression import call, evaluate
from unsatz_jax.language.syntax import read_lone_expression


def test_tidying_a_form_and_printing_it_keep_its_values():
    random, point, compared = Random(0), {"x": 0.7, "y": 1.9}, 0
    for _ in range(400):
        tree = read_lone_expression(expression(random, ["x", "y", "1", "0"], 3))
        form = rewritten(tree, lambda node: free(node) if node in (0.3, 1.25) else node)
        if abs(expected := evaluate(tree, point)) < 1e6:
            program = uz.parse(str(Interface(("x", "y"), ("z",), {}).program([tidy(form)])))
            values = point | {parameter.name: parameter.value for parameter in program.params}
            with np.errstate(all="ignore"):
                found = [values_of(tidy(form), point), evaluate(program.definitions[0].expression, values)]
            assert found == pytest.approx([expected] * 2, rel=1e-7, abs=1e-9)
            compared += 1
    assert compared > 200


def test_the_canonical_form_ignores_order_and_the_names_of_parameters():
    texts = [
        "param a, b; output y = a*x + b*sin(x)",
        "param q = 3, p; output y = sin(x)*q + x*p",
        "param a; output y = a*x + sin(x)",
    ]
    first, second, third = (canonical_form(uz.parse(f"input x; {text}")) for text in texts)
    assert first == second != third


@pytest.mark.parametrize("seed", range(4))
def test_the_beam_finds_the_sum_that_trying_them_all_does(seed):
    rng = np.random.default_rng(seed)
    samples = {"x": rng.uniform(1, 2, 60), "y": rng.uniform(1, 2, 60)}
    library = Library.of(list(monomials(["x", "y"], 4)), samples)
    target = np.array([1, -1, 0.5]) @ library.columns[rng.choice(15, 3, replace=False)] + 1e-4 * rng.standard_normal(60)
    best = min(
        combinations(range(15), 3), key=lambda terms: np.linalg.lstsq(library.columns[list(terms)].T, target)[1][0]
    )
    assert best_subsets(library, library.columns, target, cells=60, most=5)[0].terms == best


def test_the_path_knows_its_noise_and_a_response_solves_the_linearised_equation():
    times, rng = np.linspace(0, 6, 300), np.random.default_rng(0)
    measured = np.column_stack([np.sin(times), np.cos(times)]) + [0.01, 0.03] * rng.standard_normal((300, 2))
    rows = Rows(np.zeros(300, int), times, np.empty((300, 0)), measured, measured, np.ones((300, 2)))
    path, jacobian = smoothed_path(rows, ["x", "y"], []), np.array([[-0.2, 1], [-1, 0]])
    assert path.noise == pytest.approx([0.01, 0.03], rel=0.25)
    tangent, flows = (
        Tangent(path, np.tile(jacobian, (len(path.steps), 1, 1))),
        np.array([expm(jacobian * t) for t in times]),
    )
    assert tangent.to_starts() == pytest.approx(flows.transpose(2, 0, 1), abs=1e-4)
    (pushed,) = tangent.to_forcing(np.ones((len(path.steps), 1, 1)), [1])
    assert pushed == pytest.approx(((flows - np.eye(2)) @ np.linalg.inv(jacobian))[..., 1], abs=1e-4)


@pytest.mark.parametrize(("runs", "count"), [(1, 2000), (50, 40)])
def test_thinning_a_long_table_keeps_states_that_are_measured_in_turns(runs, count):
    run, times = np.repeat(np.arange(runs), count), np.tile(np.linspace(0, 2, count), runs)
    measured = np.column_stack([np.exp(-times), 1 - np.exp(-times)])
    measured[::2, 0] = measured[1::2, 1] = np.nan
    rows = Rows(run, times, np.empty((len(run), 0)), measured, measured, 1.0 * ~np.isnan(measured))
    path = smoothed_path(rows, ["x", "y"], [])
    assert path.slopes == pytest.approx(np.outer([-1, 1], np.exp(-path.rows.time)), abs=0.01)


def test_the_next_experiment_is_where_the_laws_differ():
    x = np.linspace(0, 1, 101)
    laws = np.array([x, x + 0.1 * np.exp(-(((x - 0.3) / 0.02) ** 2))])
    gaps = disagreement(laws[..., None], np.array([0.5, 0.5]), 0.01)
    taken = np.array([[0.0], [1.0]])
    assert (next_point(x[:, None], taken, gaps + 0.05), next_point(x[:, None], taken, np.ones(101))) == (30, 50)


@pytest.mark.parametrize("own", [[], [call("log", "x")], [call("maximum", 0.0, "x")]])
def test_joining_terms_that_are_all_undefined_or_zero_adds_nothing(own):
    samples = {"x": np.array([-3.0, -2.0, -1.0])}
    joined = Library.of([1.0, "x"], samples).joined(Library.of(own, samples))
    assert joined.terms == [1.0, "x"]
    assert joined.columns.tolist() == [[1, 1, 1], [-3, -2, -1]]
    assert (joined.sizes.shape, joined.sizes.dtype, joined.kinds.dtype) == ((2, 2), int, int)
