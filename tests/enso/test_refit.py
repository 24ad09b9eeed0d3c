"""Term groups, the refit and the programs that are written, against closed forms and the paper's own reduction."""

import time
from functools import cache

import numpy as np
import pytest
from scipy.linalg import solve_discrete_lyapunov

import unsatz_jax as uz
from unsatz_jax import enso
from unsatz_jax.enso.ablation import corners
from unsatz_jax.enso.admission import in_exam_order
from unsatz_jax.enso.candidates import Reducer
from unsatz_jax.enso.expansion import Algebra
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.refit import Refit, long_run
from unsatz_jax.enso.term_groups import MOST_GROUPS, Anatomy, Group
from unsatz_jax.enso.variables import NAMES, SCALES
from unsatz_jax.language.expression import evaluate

# By Euler's steps of 0.1, each of these has the variance 0.1 / (1 - 0.95²).
VARIANCE = 0.1 / (1 - 0.95**2)
AWKWARD = """
const substeps = 2; param gain = 0.3 in [0, 1], off = 0; const scale = 4
state slow in [0, 1]; slow(0) = 0.5
C = TC/scale; w = 2*pi*t/12; season = 1 + gain*cos(w)
output warm = max(TE, 0)
dslow = (0.5 - slow)/30*dt + 0.05*sqrt(slow*(1 - slow))*dW_slow
dfast = -fast*dt + dW_fast
dTC = scale*(-season*(C + 0.1*C^2 + C^3)*dt + (0.1*dW_a - 0.05*season*dW_b)/2) + (slow - 0.5)*TE*dt
dTE = (-tanh(TE) + where(sin(w) > 0, 0.2*TC, -0.1*u) - 0.1*warm^2)*dt + 0.2*dW_b + exp(0.1*TC + sin(w)/4)/5*dW_a
hW' = -(hW - TE)/(3 + cos(w)) + off*hW^3
du = (-u + fast/(1 + TE^2) + 0.1*cos(w))*dt + where(TC > 0, season, 0.5)*dW_u + 0.1*TE*dW_cam
dtau = -(tau - u)*(1 + 0.1*sin(w))^2*dt + 0.4*dW_u
"""


def with_equations(**sides):
    return "\n".join(f"d{name} = {sides.get(name, f'-0.5*{name}*dt + dW_{name}')}" for name in NAMES)


def anatomy_of(text):
    return Anatomy(Algebra(Family.of(uz.parse(text))))


@cache
def reducer_of(text):
    anatomy = anatomy_of(text)
    return Reducer(anatomy, Refit(anatomy, long_run(Family.of(uz.parse(text)), 0)))


def rates(text, **point):
    """Each drift, by its state, and each noise size, by its state and increment. Other states are at zero."""
    program = uz.parse(text)
    values = {state.name: 0.0 for state in program.states} | {"t": 0.0, "pi": np.pi} | point
    values |= {variable.name: variable.value for variable in program.params + program.consts}
    for definition in program.definitions:
        values[definition.name] = evaluate(definition.expression, values)
    found = {state.name: evaluate(state.drift, values) for state in program.states}
    return found | {(s.name, name): evaluate(size, values) for s in program.states for name, size in s.noise}


def test_the_refit_gives_the_papers_simplified_coefficients():
    reducer = reducer_of(enso.show("top-agent"))
    ours = reducer.without(g for g in reducer.groups if g.kind == "nonlinear" or (g.kind, g.of) == ("seasonal", "hW"))

    def coefficients(text):
        """[month, constant or variable, equation], in the paper's units."""
        points = [{}, *({name: 1e-6 * scale} for name, scale in zip(NAMES, SCALES, strict=True))]
        table = np.array([[[*rates(text, t=t, **point).values()][:5] for point in points] for t in np.arange(12.0)])
        table[:, 1:] = 1e6 * (table[:, 1:] - table[:, :1])
        return 2 * table / SCALES

    published = coefficients(enso.show("top-agent-simplified"))
    gaps, unfitted = (np.abs(coefficients(text) - published) for text in (ours.text, enso.show("top-agent")))
    assert str(ours.mechanism) == "linear-multiplicative"
    # The paper regresses increments, whose sampling error is largest in the noisy u and tau.
    assert gaps[:, 0].max() < 2e-4 and gaps[..., :3].max() < 0.01 and gaps.max() < 0.035
    assert unfitted[:, 0].max() > 2e-3 and unfitted[..., :3].max() > 0.1


def test_nonlinear_terms_of_a_gaussian_leave_their_closed_form_projections():
    # TE is all but independent of the three that drive it, so each term is projected alone.
    drift = "1 + TC + u + hW - 0.5*TE + 0.1*TC^3 + 0.3*max(u, 0) + 0.2*hW^2"
    reducer = reducer_of(with_equations(TE=f"({drift})*dt + 1000*dW_E"))
    text = reducer.without(group for group in reducer.groups if group.kind == "nonlinear").text
    constant = rates(text)["TE"]
    slopes = [rates(text, **{name: 1.0})["TE"] - constant for name in ("TC", "u", "hW", "TE")]
    assert slopes == pytest.approx([1 + 0.3 * VARIANCE, 1.15, 1, -0.5], abs=0.008)
    assert constant == pytest.approx(1 + 0.3 * np.sqrt(VARIANCE / 2 / np.pi) + 0.2 * VARIANCE, abs=0.005)


def test_a_removed_coupling_goes_into_the_damping_by_the_stationary_covariance():
    text = with_equations(TE="(-0.5*TE + TC)*dt + dW_E")
    covariance = solve_discrete_lyapunov(np.array([[0.95, 0], [0.1, 0.95]]), 0.1 * np.eye(2))
    reduced = reducer_of(text).without([Group("TE", "coupling", "TC")])
    assert rates(reduced.text, TE=1.0, TC=5.0)["TE"] == pytest.approx(-0.5 + covariance[0, 1] / covariance[1, 1], 0.02)


def test_noises_are_replaced_by_their_matching_sizes():
    text = with_equations(
        TE="-0.5*TE*dt - 2*(1 + 0.5*TC)*(1 + cos(2*pi*t/12))*dW_E",
        u="-0.5*u*dt + (-0.3 + 0.8*sin(2*pi*t/12))*dW_TC + 0.4*dW_u",
    )
    reducer, by_state, by_season = reducer_of(text), np.sqrt(1 + VARIANCE / 4), np.sqrt(1.5)

    def sizes(state, *kinds):
        found = rates(reducer.without(Group(state, kind) for kind in kinds).text, TC=4.0)
        return [size for key, size in found.items() if isinstance(key, tuple) and key[0] == state]

    assert sizes("TE", "noise state") == pytest.approx([-2 * by_state * 2], rel=0.01)
    assert sizes("TE", "noise season") == pytest.approx([-2 * 3 * by_season], rel=0.01)
    assert sizes("TE", "noise state", "noise season") == pytest.approx([-2 * by_state * by_season], rel=0.01)
    # The mean covariance with TC stays, and so does the variance.
    assert sizes("u", "noise season") == pytest.approx([-0.3, np.sqrt(0.16 + 0.32)], rel=0.001)
    assert sizes("u", "further noises") == pytest.approx([np.sqrt(0.16 + 0.32 + 0.09)], rel=0.001)


def test_a_program_written_out_whole_means_what_it_did():
    written, rng = reducer_of(AWKWARD).without(()).text, np.random.default_rng(0)
    assert "const substeps = 2" in written and "slow(0) = 0.5" in written and "state slow in [0, 1]" in written
    for _ in range(10):
        point = dict(zip((*NAMES, "fast", "t"), rng.normal(0, 2, 7).tolist(), strict=True)) | {"slow": rng.random()}
        assert rates(written, **point) == pytest.approx(rates(AWKWARD, **point), rel=1e-3, abs=1e-4)


def test_every_reduction_keeps_the_order_of_the_noises():
    reducer, order = reducer_of(AWKWARD), in_exam_order(uz.parse(AWKWARD)).increments
    for removed in (*([group] for group in reducer.groups), reducer.groups):
        assert in_exam_order(uz.parse(reducer.without(removed).text)).increments == order
    bare = reducer.without(reducer.groups)
    assert tuple(state.name for state in uz.parse(bare.text).states) == NAMES and bare.size == 5 + 4


def test_the_corners_are_what_they_are_called():
    found = {str(corner.mechanism): corner.text for corner in corners(reducer_of(AWKWARD))}
    assert len(found) == 4
    point = dict(zip((*NAMES, "slow", "fast"), (0.5, 0.7, -1.0, 0.3, 2.0, 0.2, 1.0), strict=True))
    for name, text in found.items():
        zero, one, two = (rates(text, t=1.0, **{key: k * value for key, value in point.items()}) for k in range(3))
        straight = all(zero[state] + two[state] == pytest.approx(2 * one[state]) for state in NAMES)
        steady = all(one[key] == two[key] for key in one if isinstance(key, tuple))
        assert (straight, steady) == (name.startswith("linear"), name.endswith("additive"))
    assert rates(found["linear-additive"], TE=1.0)["TE"] < -0.5  # the damping was all in tanh


def test_calendar_switches_and_zero_coefficients_are_not_nonlinear():
    groups = anatomy_of(AWKWARD).groups
    assert {g.of for g in groups if g.kind == "nonlinear" and g.state in ("TE", "hW")} == {"tanh(TE)", "warm^2"}
    assert Group("TE", "seasonal", "u") in groups


def test_many_groups_are_merged_by_equation_and_kind():
    cubic = f"({' + '.join(NAMES)})^3"
    anatomy = anatomy_of(with_equations(**{name: f"(-{name} - {cubic})*dt + dW_{name}" for name in NAMES}))
    assert len(anatomy.groups) == 15 < MOST_GROUPS and len(anatomy.groups[Group("TE", "nonlinear")]) == 35


@pytest.mark.parametrize(
    "definitions",
    [
        "x = (1 + TC + TE + hW + u + tau + cos(t) + sin(t))^8",
        "x = " + "*".join(f"(1 + tanh({i + 1}*TC))" for i in range(40)),
        "a0 = TC\n" + "".join(f"a{i + 1} = sin(a{i}) + cos(a{i})\n" for i in range(60)) + "x = a60",
        "a0 = TC\n" + "".join(f"a{i + 1} = a{i}\n" for i in range(2000)) + "x = a2000",
    ],
    ids=["power", "product", "doubling", "chain"],
)
def test_an_expansion_past_the_limits_is_refused_quickly(definitions):
    program, began = uz.parse(definitions + "\n" + with_equations(TE="x*dt + dW_E")), time.process_time()
    with pytest.raises(uz.DataError, match="past the limit"):
        enso.simplify(program, "twin")
    assert time.process_time() - began < 3


def test_a_model_without_drift_keeps_the_variance_of_its_noise():
    reducer = reducer_of(with_equations(**{name: f"3*dW_{name} + 4*dW_all" for name in NAMES}))
    assert rates(reducer.without([Group("u", "further noises")]).text)["u", "dW_u"] == 5
