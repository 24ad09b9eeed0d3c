"""One episode: the state machine that every interface drives."""

import json
import zlib
from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from unsatz_jax.episodes.actions import Action, as_sent, check_experiment, flaw_of_final, read_action
from unsatz_jax.episodes.answers import read_answer
from unsatz_jax.episodes.briefing import briefing
from unsatz_jax.episodes.fitting import Readings, draft_report, fitted
from unsatz_jax.episodes.result import Result, prediction_score
from unsatz_jax.episodes.terms import Terms
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.domain import Domain
from unsatz_jax.worlds.family import World
from unsatz_jax.worlds.hidden_test import HiddenTest, euler_step, readout_names
from unsatz_jax.worlds.oracle import Oracle, Rejection, check_request, checked_setup, noise_levels

_fixed_design = lru_cache(maxsize=256)(Domain.fixed_design)


class _Stream(IntEnum):
    BRIEFING, READINGS, TEST, EXTRAPOLATION = range(4)


class Step(NamedTuple):
    """Only `reply` is for the player. The reward is the final PS, and zero before."""

    reply: dict[str, Any]
    reward: float
    done: bool


class Episode:
    """It is decided by the world, the terms, the seed and the actions. A player gets `briefing` and the replies."""

    def __init__(self, world: World, terms: Terms, seed: int) -> None:
        self.world, self.terms, self.seed = world, terms, seed
        self.done = False
        #: Called with each turn, before the player has its reply.
        self.on_turn: Callable[[dict[str, Any]], None] = lambda _: None
        self._public = public = world.card.public
        self._budget, self._repairs, self._attempts = terms.budget_on(public), terms.repairs, 0
        self._answer: Program | None = None
        self._turns: list[str] = []  # as JSON, which a player cannot change, as are the observations
        self._observations: list[str] = []
        self._noise = noise_levels(world.family, 0.0 if terms.paper and not public.time else terms.noise)
        self._oracle = Oracle(world, self._noise, self._rng(_Stream.READINGS))
        self._ending: dict[str, Any] = {"status": "unfinished", "message": ""}
        self._errors: tuple[float, float] | None = None
        for setup in _fixed_design(world.family.domain, self._budget) if terms.protocol == "fixed" else ():
            try:
                self._observations.append(json.dumps(self._oracle.measure(setup, readout_names(world.family))))
            except Rejection as rejection:
                raise DataError(f"{world.card.name}, in the fixed design: {rejection}") from None
            self._attempts += 1

    def _rng(self, stream: _Stream) -> np.random.Generator:
        return np.random.default_rng([stream, zlib.crc32(self.world.card.name.encode()), self.seed])

    @property
    def briefing(self) -> dict[str, Any]:
        view = briefing(self.world.family, self.terms, self._noise, self._rng(_Stream.BRIEFING))
        return view | ({"observations": self.observations} if self.terms.protocol == "fixed" else {})

    @property
    def observations(self) -> list[dict[str, Any]]:
        return list(map(json.loads, self._observations))

    @property
    def history(self) -> list[dict[str, Any]]:
        """Each turn's `action` and `reply`."""
        return list(map(json.loads, self._turns))

    @property
    def allowance(self) -> dict[str, int | None]:
        left = None if self._budget is None else self._budget - self._attempts
        return {"budget_left": left, "repairs_left": self._repairs}

    def step(self, action: object) -> Step:
        """Take one action: a JSON object or its text. Whatever is wrong with it becomes a reply."""
        if self.done:
            raise DataError("the episode is over")
        sent = as_sent(action)
        try:
            read = read_action(sent)
            if self.terms.paper and read.portfolio is None:
                raise DataError("every action needs a portfolio")
            reply = self._experiment(read) if read.kind == "experiment" else self._final(read)
        except UnsatzError as error:
            reply = self._refuse("MALFORMED", str(error))
        turn = {"action": sent, "reply": reply | self.allowance}
        self._turns.append(json.dumps(turn))
        if self._answer is not None:
            self._errors = self._test.errors(self._answer.settled())
        self.on_turn(turn)
        return Step(turn["reply"], prediction_score(self._errors[0]) if self._errors else 0.0, self.done)  # type: ignore[arg-type]

    def _refuse(self, status: str, message: str) -> dict[str, Any]:
        if self._repairs:
            self._repairs -= 1
            return {"status": status, "message": message}
        self.done, self._ending = True, {"status": "invalid_action", "message": message}
        return {"status": "FAILED", "message": message}

    def _experiment(self, action: Action) -> dict[str, Any]:
        public, request = self._public, action.experiment
        assert request
        if self.allowance["budget_left"] == 0:
            raise DataError("no experiments are left, so the action must be final")

        def given(value: Any, default: Any, blank: Any) -> Any:
            return value if value is not None else blank if self.terms.paper else default

        readouts = given(request.readouts, readout_names(self.world.family), [])
        if action.portfolio:
            check_experiment(action.portfolio, request, readouts, public.max_hypotheses, public.confidence_threshold)
        try:
            intent, apparatus = given(request.intent, "none", ""), given(request.apparatus, public.apparatus_name, "")
            check_request(public, intent, apparatus, readouts)
            setup = checked_setup(public, request.controls, request.times, request.replicates)
            self._observations.append(json.dumps(self._oracle.measure(setup, readouts)))
            reply = {"status": "VALID", **json.loads(self._observations[-1])}
        except Rejection as rejection:
            reply = {"status": rejection.status, "message": str(rejection)}
            if rejection.status == "NEEDS_CLARIFICATION":
                return reply if self.terms.paper else self._refuse(**reply)
        self._attempts += 1
        return reply

    def _final(self, action: Action) -> dict[str, Any]:
        public, final, flaw = self._public, action.final, ""
        assert final
        if self.terms.paper and not final.explanation.strip():
            raise DataError("a final needs an explanation")
        if action.portfolio:
            # A player that cannot experiment further need not be sure.
            threshold = 0.0 if self.allowance["budget_left"] == 0 else public.confidence_threshold
            if (flaw := flaw_of_final(action.portfolio, final, public.max_hypotheses, threshold)) and self._repairs:
                raise DataError(flaw)
        answer = read_answer(public, final.parameters)
        if answer.params and (self._observations or any(parameter.value is None for parameter in answer.params)):
            answer = fitted(answer, self._readings)[0]
        self.done, self._answer = True, answer
        self._ending = {"status": "scored", "message": flaw, "protocol_complete": not flaw}
        return {"status": "ACCEPTED", "params": {parameter.name: parameter.value for parameter in answer.params}}

    @property
    def _readings(self) -> Readings:
        step = euler_step(self.world.family) if self.world.family.kind == "sde" else None
        return Readings(self._public, self.observations, step)

    def fit(self, draft: object) -> dict[str, Any]:
        """Fit a draft answer to the observations so far. This is no turn, and costs nothing."""
        return draft_report(read_answer(self._public, draft), self._readings)

    @cached_property
    def _test(self) -> HiddenTest:
        if self.terms.paper:
            return HiddenTest.frozen(self.world)
        return HiddenTest.drawn(self.world, self._rng(_Stream.TEST))

    def result(self, *, equivalence: bool = True) -> Result:
        """The scores. Without `equivalence`, strict success and the form are left for later."""
        world, terms = self.world, self.terms
        result = Result(
            world.name, world.card.collection, world.twin, terms.rules, terms.setting, terms.protocol, self._budget,
            terms.noise, turns=len(self._turns), attempts=self._attempts, observations=len(self._observations),
            **self._ending,
        )  # fmt: skip
        beyond = None if terms.paper else HiddenTest.beyond(world, self._rng(_Stream.EXTRAPOLATION))
        if self._answer is None or self._errors is None:
            return replace(result, extrapolation_ps=0.0 if beyond else None)
        answer = self._answer.settled()
        extrapolation = prediction_score(beyond.errors(answer)[0]) if beyond else None
        result = replace(result, answer=str(self._answer), extrapolation_ps=extrapolation).scored(*self._errors)
        return result.compared(answer, world) if equivalence and result.status == "scored" else result
