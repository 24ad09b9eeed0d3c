"""An episode as a built-in player sees it: the public card, the readings, and the experiments that it might run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unsatz_jax.episodes.fitting import Readings
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.card import Control, Public
from unsatz_jax.worlds.trials import Floats, Setup, Trials, run_values

_OWN_BUDGET, _POINTS, _LEAST_RUNS = 32, 1024, 96


class Menu:
    """The experiments to choose from. In every second run, each control that may vary changes once."""

    def __init__(self, public: Public, budget: int) -> None:
        self.public, self.controls = public, [control for control in public.controls if control.numeric]
        # Every hypothesis is integrated on every run, so there are fewer runs than points.
        self.size = int(np.clip(2 * budget, _LEAST_RUNS, _POINTS)) if public.time else _POINTS
        rng = np.random.default_rng(0)
        self.points, self._later = self._drawn(rng), self._drawn(rng)
        self._changes = rng.uniform(0.25, 0.75, self.size)

    def _drawn(self, rng: np.random.Generator) -> dict[str, Floats]:
        # A tenth of the values lie at each end, where laws differ most.
        shares = (1.25 * rng.random((self.size, len(self.controls))) - 0.125).clip(0, 1)
        return {c.name: _values(c, own) for c, own in zip(self.controls, shares.T, strict=True)}

    @cached_property
    def setups(self) -> list[Setup]:
        time, setups = self.public.time, []
        # A lone sample is the last, since the start says nothing of the equations.
        times = np.linspace(time.duration, 0, time.max_samples)[::-1].tolist() if time else ()
        for i in range(self.size):
            controls: dict[str, Any] = {c.name: (c.allowed_values or [0])[0] for c in self.public.controls}
            controls |= {name: float(values[i]) for name, values in self.points.items()}
            for name in (control.name for control in self.controls if control.varies and i % 2):
                # At a sample, so that a search sees the change where it happens.
                if (when := times[int(self._changes[i] * len(times))]) > 0:
                    controls[name] = [[0.0, controls[name]], [when, float(self._later[name][i])]]
            setups.append(Setup(controls, times))
        return setups

    @cached_property
    def places(self) -> Floats:
        return self.shares(self.setups)

    @cached_property
    def _trials(self) -> Trials:
        return Trials.of(self.setups)

    def shares(self, setups: Sequence[Setup]) -> Floats:
        """[setup, setting]: how far each lies through its range, halfway between by difference and by ratio.

        A control that may vary has two settings, its first and its last.
        """
        columns = []
        for control in self.controls:
            (low, high), settings = control.bounds, [setup.controls[control.name] for setup in setups]
            for end in (0, -1)[: 1 + control.varies]:
                own = np.array([each[end][1] if isinstance(each, list) else each for each in settings], float)
                linear = (own - low) / (high - low or 1)
                columns.append((linear + np.log(own / low) / np.log(high / low)) / 2 if 0 < low < high else linear)
        return np.column_stack(columns)

    def predicted(self, program: Program) -> Floats:
        """[readout, experiment, sample], without noise. It is NaN throughout if any run cannot be followed."""
        names = [readout.name for readout in self.public.readouts]
        values = run_values(program.without_noise().settled(), names, self._trials, stiff=False)
        return values.reshape(len(names), self.size, -1)


def _values(control: Control, shares: Floats) -> Floats:
    if control.allowed_values:
        chosen: Floats = np.take(control.values, np.round(shares * (len(control.values) - 1)).astype(int))
        return chosen
    low, high = control.bounds
    values: Floats = low + (high - low) * shares
    return ((values + low * (high / low) ** shares) / 2 if low > 0 else values).clip(low, high)


@dataclass
class Case:
    briefing: dict[str, Any]

    def __post_init__(self) -> None:
        self.public = Public.model_validate({key: self.briefing[key] for key in Public.model_fields if key != "budget"})
        self.budget: int = _OWN_BUDGET if self.briefing["budget"] is None else self.briefing["budget"]
        self.menu = Menu(self.public, self.budget)
        self.controls = self.menu.controls
        self.names = tuple(control.name for control in self.controls)
        self.readouts = tuple(readout.name for readout in self.public.readouts)
        self.branches: list[str] = [branch["program"] for branch in self.briefing.get("branches", ())]
        self.observations: list[dict[str, Any]] = []

    @property
    def readings(self) -> Readings:
        return Readings(self.public, self.observations, None)
