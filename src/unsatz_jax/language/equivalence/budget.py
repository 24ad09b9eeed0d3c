"""A bound on work. Steps are counted, so that a verdict does not depend on the machine; the clock is a backstop."""

import time

# A step is about a microsecond, so a machine that is three times slower still finishes before the clock stops it.
_STEPS_PER_SECOND = 300_000


class Exhausted(Exception):
    """The work allowed is used up, or a number has grown too large to hold."""


#: How a stage gives up: too much work, too deep a nesting, or a number that is too large to hold.
LIMITS = (Exhausted, RecursionError, ArithmeticError)


class Budget:
    def __init__(self, steps: float, deadline: float, whole: Budget | None = None) -> None:
        self.left = steps
        self._deadline = deadline
        self._whole = whole

    @classmethod
    def lasting(cls, seconds: float, grace: float = 0.0) -> Budget:
        return cls(seconds * _STEPS_PER_SECOND, time.monotonic() + seconds + grace)

    def share(self, fraction: float) -> Budget:
        """A part of what is left, so that one stage cannot starve the next."""
        return Budget(self.left * fraction, self._deadline, self)

    def spend(self, steps: float) -> None:
        """Call before the work is done. A refusal uses up what is left, so that failures cannot repeat for free."""
        refused = steps > self.left or time.monotonic() > self._deadline
        if refused:
            steps = self.left
        budget: Budget | None = self
        while budget is not None:
            budget.left -= steps
            budget = budget._whole
        if refused:
            raise Exhausted
