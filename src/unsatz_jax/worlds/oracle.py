"""The oracle: it checks an experiment against the card, and answers with readings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from unsatz_jax.language.expression import evaluate
from unsatz_jax.language.program import suggestion
from unsatz_jax.worlds.card import Control, Public, Readout, Time
from unsatz_jax.worlds.family import Family, World
from unsatz_jax.worlds.hidden_test import HiddenTest, paths_of
from unsatz_jax.worlds.trials import Setup, Trials

Rejected = Literal["NEEDS_CLARIFICATION", "UNAVAILABLE_INSTRUMENT", "INVALID_SETUP", "OUT_OF_RANGE"]


class Rejection(Exception):
    """An experiment that gives no data. Its message draws on the public card alone."""

    def __init__(self, status: Rejected, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_request(public: Public, intent: str, apparatus: str, readouts: Sequence[str]) -> None:
    for name, text in (("intent", intent), ("apparatus", apparatus)):
        if not text.strip():
            raise Rejection("NEEDS_CLARIFICATION", f"the {name} is blank")
    if apparatus != public.apparatus_name:
        raise Rejection("UNAVAILABLE_INSTRUMENT", f"the only apparatus is {public.apparatus_name}")
    known = [readout.name for readout in public.readouts]
    if not readouts:
        raise Rejection("NEEDS_CLARIFICATION", f"name at least one readout of: {', '.join(known)}")
    for name in (name for name in readouts if name not in known):
        raise Rejection("INVALID_SETUP", f"{name[:50]!r} is not a readout.{suggestion(name, known)}")
    if len(set(readouts)) < len(readouts):
        raise Rejection("INVALID_SETUP", "a readout is named twice")


def checked_setup(public: Public, controls: Mapping[str, Any], times: Any = None, replicates: float = 1) -> Setup:
    """The experiment, with values that are one float step out of range moved onto it."""
    known = [control.name for control in public.controls]
    for name in (name for name in controls if name not in known):
        raise Rejection("INVALID_SETUP", f"{name[:50]!r} is not a control.{suggestion(name, known)}")
    if missing := [name for name in known if name not in controls]:
        raise Rejection("NEEDS_CLARIFICATION", f"give a value to {', '.join(missing)}")
    values = {control.name: _setting(control, controls[control.name], public.time) for control in public.controls}
    if public.time is None and times is not None:
        raise Rejection("INVALID_SETUP", "this world has no sampling times")
    setup = Setup(values, _sampling_times(times, public.time) if public.time else ())
    if replicates != public.max_replicates:
        raise Rejection("OUT_OF_RANGE", f"replicates must be {public.max_replicates}")
    return setup


def _within(name: str, value: Any, low: float, high: float) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Rejection("INVALID_SETUP", f"{name} takes a number")
    inside = math.nextafter(low, -math.inf) <= value <= math.nextafter(high, math.inf)
    return float(min(max(value, low), high)) if inside else None


def _value(control: Control, value: Any) -> float | str:
    allowed: Any = control.allowed_values
    if not control.numeric:
        if value in allowed:
            return str(value)
    else:
        for low, high in [(v, v) for v in allowed] if allowed else [control.bounds]:
            if (snapped := _within(control.name, value, low, high)) is not None:
                return snapped
    legal = f"one of {allowed}" if allowed else f"between {control.minimum} and {control.maximum}"
    raise Rejection("OUT_OF_RANGE", f"{control.name} must be {legal}")


def _time(value: Any, time: Time) -> float:
    if (snapped := _within("a time", value, 0.0, time.duration)) is None:
        raise Rejection("OUT_OF_RANGE", f"a time must be between 0 and {time.duration}")
    return snapped


def _setting(control: Control, value: Any, time: Time | None) -> Any:
    if not (time and isinstance(value, list)):
        return _value(control, value)
    if not control.varies:
        raise Rejection("INVALID_SETUP", f"{control.name} cannot change during a run, so it takes one value")
    if len(value) > 1 + time.max_changes:
        raise Rejection("OUT_OF_RANGE", f"{control.name} may change at most {time.max_changes} times")
    shape = f"{control.name} takes one value, or [[0, value], [time, value], ...] with rising times"
    if not (value and all(isinstance(pair, list) and len(pair) == 2 for pair in value)):
        raise Rejection("INVALID_SETUP", shape)
    times = [_time(t, time) for t, _ in value]
    if times[0] != 0 or any(a >= b for a, b in pairwise(times)):
        raise Rejection("INVALID_SETUP", shape)
    return [[t, _value(control, held)] for t, (_, held) in zip(times, value, strict=True)]


def _sampling_times(times: Any, time: Time) -> list[float]:
    if not times:
        raise Rejection("NEEDS_CLARIFICATION", f"give the sampling times: up to {time.max_samples}, in a list")
    if len(times) > time.max_samples:
        raise Rejection("OUT_OF_RANGE", f"a run has at most {time.max_samples} samples")
    checked = [_time(t, time) for t in times]
    if any(a >= b for a, b in pairwise(checked)):
        raise Rejection("INVALID_SETUP", "the sampling times must rise")
    return checked


@lru_cache(maxsize=256)
def _sizes(family: Family) -> list[float]:
    sizes: list[float] = HiddenTest.drawn(family.worlds[0], np.random.default_rng(0)).sizes.tolist()
    return sizes


def noise_levels(family: Family, share: float | None) -> list[float]:
    """The card's own, or a share of each readout's spread. That is the Original's, so it is the same for both twins."""
    if share is None:
        return [readout.noise for readout in family.card.public.readouts]
    if share == 0:
        return [0.0] * len(family.card.public.readouts)
    return [float(f"{share * size:.2g}") for size in _sizes(family)]


def _reading(readout: Readout, value: float) -> float:
    # Fifteen digits turn 2.0100000000000002 into the 2.01 that was meant.
    return float(f"{readout.resolution * round(value / readout.resolution):.15g}") if readout.resolution else value


@dataclass(frozen=True)
class Oracle:
    world: World
    noise: Sequence[float]  # a standard deviation for each readout
    rng: np.random.Generator

    @cached_property
    def _constants(self) -> dict[str, float]:
        return {"pi": math.pi} | {constant.name: constant.value or 0.0 for constant in self.world.law.consts}

    def _truth(self, setup: Setup) -> Any:
        """[readout, sample]"""
        world = self.world
        if setup.times:
            return paths_of(world.family, world.law, Trials.of([setup]), 1, int(self.rng.integers(2**63)))[..., 0]
        values: dict[str, Any] = {**setup.controls, **self._constants}
        for definition in world.law.definitions:
            values[definition.name] = evaluate(definition.expression, values)
        return np.array([[values[readout.name]] for readout in world.card.public.readouts])

    def measure(self, setup: Setup, names: Sequence[str]) -> dict[str, Any]:
        """The observation: the setup as it was run, and for each named readout a reading or a list of them."""
        values = self._truth(setup)
        if any(self.noise):
            values = values + np.array(self.noise)[:, None] * self.rng.standard_normal(values.shape)
        if not np.isfinite(values).all():
            raise Rejection("UNAVAILABLE_INSTRUMENT", "the apparatus could not complete this experiment")
        reply: dict[str, Any] = {"controls": dict(setup.controls)} | ({"times": setup.times} if setup.times else {})
        reply |= {"measurements": {}, "units": {}, "uncertainty": {}, "noise": {}}
        for readout, noise, row in zip(self.world.card.public.readouts, self.noise, values.tolist(), strict=True):
            if (name := readout.name) in names:
                readings = [_reading(readout, value) for value in row]
                reply["measurements"][name] = readings if setup.times else readings[0]
                reply["units"][name], reply["noise"][name] = readout.unit, noise
                reply["uncertainty"][name] = (readout.resolution or 0.0) / 2
        return reply
