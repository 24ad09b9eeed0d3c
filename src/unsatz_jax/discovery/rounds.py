"""The loop that laws and ODEs share: fit a round of proposals, then propose around the best that are left."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from unsatz_jax.discovery.candidates import Candidate, Forms, Pool, key_of
from unsatz_jax.discovery.fitter import Fitter
from unsatz_jax.discovery.forms import tidy
from unsatz_jax.discovery.neighbours import looser, simpler, snapped
from unsatz_jax.engine.clock import clock
from unsatz_jax.language.expression import Expression

_FINISHING = 0.12  # the share of the time that is kept for snapping constants
_PROGRESS = 1.0  # of the score; a round that gains less is stale


def with_form(forms: Forms, index: int, form: Expression) -> Forms:
    return (*forms[:index], tidy(form), *forms[index + 1 :])


class Search(ABC):
    parents: int  # that are expanded in one round
    blind_proposals: int  # the most in a round that are not screened
    patience: int  # stale rounds, after which a search ends early

    def __init__(self, fitter: Fitter, seed: int) -> None:
        self.fitter, self.samples, self.rng = fitter, fitter.interface.samples, np.random.default_rng(seed)
        self.pool = Pool()

    @abstractmethod
    def first_proposals(self, deadline: float) -> Iterable[Forms]:
        """From the data alone, the most promising first."""

    @abstractmethod
    def screened(self, parent: Candidate, deadline: float) -> Iterable[Forms]:
        """Changes to a candidate that its residuals speak for."""

    def is_sound(self, candidate: Candidate) -> bool:
        return True

    def _try(self, proposals: Sequence[Forms], deadline: float, initial: Any = None) -> None:
        fitted = self.fitter.fit(proposals, deadline, initial)
        self.pool.fitted += len(fitted)
        self.pool.add(list(filter(self.is_sound, fitted)))

    def _each_side(self, parent: Candidate, change: Any, *args: Any) -> Iterator[Forms]:
        return (with_form(parent.forms, i, new) for i, form in enumerate(parent.forms) for new in change(form, *args))

    def run(
        self, seconds: float, earlier: Iterable[Forms] = (), after_round: Callable[[], None] = lambda: None
    ) -> Pool:
        """The first few proposals are fitted whatever the limit, so that there is an answer."""
        end = clock.now() + seconds
        deadline, expanded, stale = end - _FINISHING * seconds, set[tuple[str, ...]](), 0
        if not self.pool.ranked():  # or an interrupted search has got past these
            first = self.pool.untried([*earlier, *self.first_proposals(deadline)])
            self._try(first[:4], np.inf)
            self._try(first[4:], deadline)
            after_round()
        while clock.now() < deadline and stale < self.patience and (ranked := self.pool.ranked()):
            waiting = [c for c in ranked if key_of(c.forms) not in expanded]
            # Once the leaders stop gaining, smaller forms from the front give other directions.
            others = [c for c in self.pool.front() if key_of(c.forms) not in expanded] if stale % 2 else []
            chosen = [others[i] for i in self.rng.permutation(len(others))] + waiting
            if not (parents := list(dict.fromkeys(chosen))[: self.parents]):
                break
            proposals: list[Forms] = []
            blind: list[Forms] = []
            for parent in parents:
                expanded.add(key_of(parent.forms))
                proposals += self.screened(parent, deadline)
                blind += [
                    *self._each_side(parent, simpler, self.samples),
                    *self._each_side(parent, looser, self.samples),
                ]
            most = self.blind_proposals * (1 + 3 * bool(stale))
            proposals += [blind[i] for i in self.rng.permutation(len(blind))[:most]]
            self._try(self.pool.untried(proposals), deadline, parents[0].initial)
            stale = 0 if self.pool.ranked()[0].score < ranked[0].score - _PROGRESS else stale + 1
            after_round()
        self._snap(end)
        return self.pool

    def _snap(self, deadline: float) -> None:
        """Fix the best candidate's constants at simple values, one after another, for as long as its score gains."""
        best = None
        while (ranked := self.pool.ranked()) and ranked[0] is not best and clock.now() < deadline:
            best = ranked[0]
            self.pool.add(self.fitter.fit([best.forms], deadline, best.initial, final=True))
            best = self.pool.ranked()[0]
            proposals = [*self._each_side(best, snapped), *self._each_side(best, simpler, self.samples)]
            self._try(self.pool.untried(proposals), deadline, best.initial)
