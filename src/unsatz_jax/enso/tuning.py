"""Tune an ENSO program's parameters by gradient, through small rehearsals of the exam."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from unsatz_jax.analysis.options import check_seed, check_whole
from unsatz_jax.data.blocks import Code, Lines, as_html
from unsatz_jax.data.files import PathLike, for_json, write_text
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import key_for
from unsatz_jax.engine.schedule import Floats
from unsatz_jax.enso.admission import SUBSTEPS, in_exam_order
from unsatz_jax.enso.ascent import Ascent, Position
from unsatz_jax.enso.entrants import ModelLike, load_program
from unsatz_jax.enso.family import Family
from unsatz_jax.enso.fleet import lone_free_run
from unsatz_jax.enso.objective import WILDEST, Objective
from unsatz_jax.enso.observations import FIRST_MONTH, TRAINING_MONTHS
from unsatz_jax.enso.refit import rounded
from unsatz_jax.enso.regression import Regression, regress
from unsatz_jax.enso.rehearsal import Rehearsal
from unsatz_jax.enso.result import PARTS
from unsatz_jax.enso.scoring import WEIGHTS
from unsatz_jax.enso.tracks import SEES, Material, Track, material_for
from unsatz_jax.enso.twin import ObservationsLike, load_observations
from unsatz_jax.errors import DataError, SimulationError
from unsatz_jax.language.program import Program, Variable

MAX_PARAMETERS, MAX_STEPS, MAX_SUBSTEPS = 400, 100_000, 10
YEARS = FIRST_MONTH // 12 + np.arange(TRAINING_MONTHS // 12)
_SAVE_EVERY = 10
_TRIAL_SEEDS = range(2**40, 2**40 + 4)  # far from any that a grade would use


@dataclass(frozen=True, repr=False)
class Tuned:
    """`rehearsed` holds smooth stand-ins on the data that tuning saw. They are not the exam's scores.

    Attributes:
        program: the model, with its tuned values.
        steps: how many led to it. That is fewer than were taken if the later models were unstable.
        held_out: dynamics and prediction over the years that were held out, if any.
    """

    program: Program
    track: Track
    observations: str
    steps: int
    rehearsed: dict[str, float]
    held_out: dict[str, float] | None = None

    @property
    def text(self) -> str:
        return f"# Tuned on the {self.track} track, which sees {SEES[self.track]}.\n{self.program}"

    def to_dict(self) -> dict[str, Any]:
        fields = vars(self) | {"program": self.text, "sees": SEES[self.track]}
        result: dict[str, Any] = for_json(fields | {"params": {p.name: p.value for p in self.program.params}})
        return result

    def save(self, path: PathLike) -> None:
        write_text(path, self.text)

    def sentences(self) -> list[str]:
        unseen = [f"On the years that it did not see: {listed_scores(self.held_out)}."] if self.held_out else []
        return [
            f"Track {self.track}: it saw {SEES[self.track]}, from {self.observations}.",
            f"Rehearsed on those data, after {self.steps:,} steps: {listed_scores(self.rehearsed)}.",
            *unseen,
        ]

    def __repr__(self) -> str:
        return f"<Tuned on the {self.track} track, and rehearsed: {listed_scores(self.rehearsed)}>"

    def _repr_html_(self) -> str:
        return as_html([Lines([*self.sentences(), "For the exam's own scores, grade it."]), Code(self.text)])


def listed_scores(scores: dict[str, float]) -> str:
    return ", ".join(f"{part} {value:.3f}" for part, value in scores.items())


def tune(
    model: ModelLike, obs: ObservationsLike = None, *, track: Track = "exam", steps: int = 600, anchor: float = 1e-4,
    hold_out: Iterable[int] = (), seed: int = 0, out: PathLike | None = None,
    progress: Callable[[int, dict[str, float]], None] = lambda step, scores: None,
) -> Tuned:  # fmt: skip
    """Fit a program's parameters to the exam, as far as a track's data show it.

    Args:
        model: a `Program`, its text or a `.uz` file.
        track: `exam` or `open`.
        anchor: what it costs, in composite, to leave the regression by z standard errors is `anchor` × z²/2.
        hold_out: years from 1980 to 2014 to hide from the tuner, and to report on.
        out: a file for the program. With it, the same call goes on after an interruption.
        progress: called with the steps that are done and the rehearsed scores.
    """
    check_seed(seed)
    check_whole(steps=steps)
    if not (0 <= steps <= MAX_STEPS and 0 <= anchor < math.inf):
        raise DataError(f"--steps is between 0 and {MAX_STEPS:,}, and --anchor is zero or more")
    if not set(hidden := sorted(set(hold_out))) <= set(YEARS):
        raise DataError(f"--hold-out takes years from {YEARS[0]} to {YEARS[-1]}")
    program, observations = _tunable(load_program(model)), load_observations(obs)
    material = material_for(observations, track, np.setdiff1d(YEARS, hidden))
    unseen = material_for(observations, "exam", np.array(hidden)) if hidden else None

    ascent, positions = _climbed(program, material, steps, anchor, seed, Journal(out) if out else None, progress)
    for position in reversed(positions):
        theta = np.clip(list(map(rounded, ascent.theta(position.z))), *ascent.regression.bounds.T)
        if _is_stable(tuned := _with_theta(program, theta)):
            break
    else:
        raise SimulationError(_why_unstable(program, steps))
    held_out = None
    if unseen:
        scores = _rehearsed(replace(ascent.objective, material=unseen), theta)
        held_out = {part: scores[part] for part in PARTS[2:]}
    result = Tuned(tuned, track, observations.label, position.step, _rehearsed(ascent.objective, theta), held_out)
    if out:
        result.save(out)
        Journal(out).discard()
    return result


def _with_theta(program: Program, theta: Floats) -> Program:
    return program.with_values({p.name: value for p, value in zip(program.params, theta, strict=True)})


def _tunable(program: Program) -> Program:
    program = in_exam_order(program)
    fixed = tuple(Variable(p.name, p.value) for p in program.params if p.name == SUBSTEPS)
    free = tuple(replace(p, per_experiment=False) for p in program.params if p.name != SUBSTEPS)
    program = replace(program, params=free, consts=program.consts + fixed)
    if not 0 < len(free) <= MAX_PARAMETERS:
        raise DataError(
            f"tuning fits 1 to {MAX_PARAMETERS} parameters, and this has {len(free)}. Declare them by param."
        )
    if not program.increments:
        raise DataError("tuning needs a model with noise. Add a term such as sigma*dW_E.")
    # Values that nothing is special about, so that a period which is a parameter does not pass.
    family = Family.of(program, {p.name: np.array([0.1 + (i * 0.618) % 1]) for i, p in enumerate(free)})
    if family.substeps > MAX_SUBSTEPS:
        raise DataError(f"tuning takes at most {MAX_SUBSTEPS} substeps")
    if family.departure(0) is not None:
        raise DataError("time may enter only through the annual cycle, and this model does not repeat every 12 months")
    return program


def _named(parts: Floats) -> dict[str, float]:
    return dict(zip(PARTS, [float(parts @ WEIGHTS), *parts.tolist()], strict=True))


def _rehearsed(objective: Objective, theta: Floats) -> dict[str, float]:
    """The mean of a few rehearsals on noise that the ascent did not meet, after one that settles the states."""
    carried, parts = objective.at_rest(theta), []
    for turn in range(MAX_STEPS + 1, MAX_STEPS + 6):
        reading = objective.read(theta, carried, turn)
        carried = reading.carried
        parts.append(reading.parts)
    return _named(np.mean(parts[1:], axis=0))


def _is_stable(program: Program) -> bool:
    """By the exam's own free run, which needs no observations."""
    runs = map(partial(lone_free_run, Family.of(program)), _TRIAL_SEEDS)
    return all(finite and np.abs(monthly).max() < WILDEST for monthly, finite in runs)


def _why_unstable(program: Program, steps: int) -> str:
    fault = f"SST passes {WILDEST:g} °C within 2,300 years, after the regression and after all {steps:,} steps."
    if all(p.value is not None for p in program.params) and _is_stable(program):
        return (
            f"{fault} It does not with the declared values. Take more --steps, hold parameters near those values with "
            "ranges such as `in [-0.3, 0]`, or make parameters of more of the model's numbers."
        )
    return f"{fault} Take more --steps, let the model's nonlinear terms level off, or add cubic damping."


def _climbed(
    program: Program, material: Material, steps: int, anchor: float, seed: int, journal: Journal | None,
    progress: Callable[[int, dict[str, float]], None],
) -> tuple[Ascent, list[Position]]:  # fmt: skip
    """Every few positions, from the first to the last. The journal gives back those that it has."""
    job = key_for(program, material.fingerprint(), steps, anchor, seed)
    saved = journal.open() if journal else {}

    def save(name: object, arrays: Any) -> None:
        if journal:
            journal.add({f"{job} {name}": [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(arrays)]})

    progress(0, {})
    if found := saved.get(f"{job} regression"):
        regression = Regression(*map(np.array, found))
    else:
        save("regression", regression := regress(program, material.indices, seed))
    ascent = Ascent(Objective(Rehearsal.of(program), material, seed), regression, steps, anchor)
    positions = [ascent.first()]
    leaves, tree = jax.tree.flatten(positions[0])
    while found := saved.get(f"{job} {positions[-1].step + _SAVE_EVERY}"):
        restored = [np.asarray(own, np.asarray(leaf).dtype) for own, leaf in zip(found, leaves, strict=True)]
        positions.append(jax.tree.unflatten(tree, [int(restored[0]), *restored[1:]]))
    for position in ascent.climb(positions[-1]):
        if position.step % _SAVE_EVERY == 0 or position.step == steps:
            positions.append(position)
            save(position.step, position)
        progress(position.step, _named(position.parts))
    return ascent, positions
