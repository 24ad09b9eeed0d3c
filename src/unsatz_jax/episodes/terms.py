"""The terms on which an episode is played."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import MAX_BUDGET, Public, Record, first_problem

_PAPER_BUDGETS, _PAPER_BUDGET = (2, 4, 8), 4
_REPAIRS = 3


class Terms(Record):
    rules: Literal["standard", "paper"] = "standard"
    setting: Literal["discovery", "identification"] = "discovery"
    protocol: Literal["adaptive", "fixed", "prior-only"] = "adaptive"
    budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)] | None = None  # by default, the card's
    noise: Annotated[float, Field(ge=0, le=10)] | None = None  # over each readout's spread; by default, the card's

    @staticmethod
    def of(**options: Any) -> Terms:
        try:
            return Terms(**options)
        except ValidationError as error:
            raise DataError(first_problem(error)) from None

    @model_validator(mode="after")
    def _follows_the_paper(self) -> Self:
        if self.paper and self.noise is not None:
            raise ValueError("the paper's rules add no noise")
        if self.paper and self.budget not in (None, *_PAPER_BUDGETS * (self.protocol == "fixed")):
            raise ValueError("under the paper's rules, only the fixed protocol has a budget, and it is 2, 4 or 8")
        return self

    @property
    def paper(self) -> bool:
        return self.rules == "paper"

    @property
    def repairs(self) -> int:
        return 0 if self.paper else _REPAIRS

    def budget_on(self, public: Public) -> int | None:
        """The number of experiments, or None for no limit."""
        if self.protocol == "prior-only":
            return 0
        if self.paper:
            return (self.budget or _PAPER_BUDGET) if self.protocol == "fixed" else None
        return self.budget or public.budget
