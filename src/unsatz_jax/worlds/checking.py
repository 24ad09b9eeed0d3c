"""Whether a card is fit to play: units, finiteness, the separation of its twins, and no leak."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unsatz_jax.discovery.forms import sides
from unsatz_jax.errors import ProgramError, UnsatzError
from unsatz_jax.language.expression import walk
from unsatz_jax.language.parser import parse
from unsatz_jax.language.printing import expression_to_text
from unsatz_jax.language.program import Program
from unsatz_jax.worlds.card import LARGEST, Card
from unsatz_jax.worlds.family import Family, World
from unsatz_jax.worlds.hidden_test import HiddenTest, paths_of
from unsatz_jax.worlds.oracle import Rejection, checked_setup
from unsatz_jax.worlds.trials import Trials
lazy from unsatz_jax.language.equivalence import undefined_point
lazy from unsatz_jax.language.units import unit_reader

_RISK = 1e-3  # that an episode's own hidden inputs fail to tell the twins apart
_TELLING_DIGITS, _TELLING_LENGTH = 4, 12
_HARD_RUNS = 16
_PATHS = 1000  # fewer than an episode has, so more is put down to chance


def problems(family: Family) -> list[str]:
    """What is wrong with a card. The later checks run only if those that they need have passed."""
    try:
        if found := [*_conditions(family), *(p for world in family.worlds for p in unit_problems(world))]:
            return [*found, *leaks(family)]
        found = [problem for world in family.worlds for problem in undefined(world)]
        return [*(found or separation(*paired_tests(family))), *leaks(family)]
    except UnsatzError as error:
        return [str(error)]


def _conditions(family: Family) -> Iterator[str]:
    hidden = family.card.hidden
    lists = {"diagnostic_conditions": hidden.diagnostic_conditions, "hidden_conditions": hidden.hidden_conditions}
    for name, conditions in lists.items():
        for i, condition in enumerate(conditions):
            try:
                checked_setup(family.card.public, condition)
            except Rejection as rejection:
                yield f"hidden.{name}.{i}: {rejection}"
                return
    if family.kind == "law":
        for control, values in zip(family.domain.controls, family.domain.frozen[0].T, strict=True):
            if len(set(values)) < min(2, len(control.values)):
                yield f"the diagnostic conditions do not vary {control.name}"


def with_units(card: Card, program: Program) -> Program:
    """The law with the card's units, and with no unit on any constant or hidden state that declares none."""
    public = card.public
    units = {item.name: item.unit.strip() or "1" for item in (*public.controls, *public.readouts)}

    def given(items: Any, default: str | None) -> Any:
        return tuple(replace(item, unit=units.get(item.name) or item.unit or default) for item in items)

    return replace(
        program, inputs=given(program.inputs, None), consts=given(program.consts, "1"),
        states=given(program.states, "1"), definitions=given(program.definitions, None),
        time_unit=public.time.unit if public.time else None,
    )  # fmt: skip


def unit_problems(world: World) -> Iterator[str]:
    law = with_units(world.card, world.law)
    try:
        parse(text := str(law))
    except ProgramError as error:
        line = text.splitlines()[(error.line or 1) - 1]
        yield f"the {world.twin} law, at `{line[:100]}`: {error.reason}"
        return
    unit_of = unit_reader(law)
    for name, expression in sides(law):
        if law.uses([expression]) - {"pi"} and unit_of(expression) is None:
            yield (
                f"the {world.twin} law: the unit of {name} cannot be derived. Give its numbers units, as constants, "
                "and raise only plain numbers to a power that varies."
            )
            return


def undefined(world: World, stiff: bool = True) -> Iterator[str]:
    family, domain = world.family, world.family.domain
    if family.kind == "law":
        if (point := undefined_point(world.law, domain.ranges)) is not None:
            place = ", ".join(f"{name} = {value:.6g}" for name, value in point.items())
            yield f"the {world.twin} law is undefined or infinite at or near {place}"
    elif not np.isfinite(paths_of(family, world.law, _hard_runs(family), 8, 0, stiff)).all():
        yield f"the {world.twin} law becomes infinite or undefined in some runs, or is too hard to follow"


def _hard_runs(family: Family) -> Trials:
    """Runs from the corners of the domain, where trouble is likeliest."""
    domain, rng = family.domain, np.random.default_rng(0)
    trials = domain.draw_runs(rng, _HARD_RUNS, 8)
    middle = (domain.low + domain.high) / 2
    for name, low, centre, high in zip(domain.names, domain.low, middle, domain.high, strict=True):
        trials.inputs[name] = np.where(trials.inputs[name] < centre, low, high)
    return trials


def paired_tests(family: Family) -> tuple[list[HiddenTest], list[HiddenTest]]:
    """For each twin: a test like an episode's, and for a law the diagnostic and the frozen one."""
    original, counterfactual = family.worlds
    tests = [replace(HiddenTest.drawn(original, np.random.default_rng(0)), paths=_PATHS)]
    if family.kind == "law":
        diagnostic = HiddenTest(original, family.domain.trials(family.domain.frozen[0]), floored=False)
        tests += [diagnostic, HiddenTest.frozen(original)]
    return tests, [replace(test, world=counterfactual) for test in tests]


def separation(originals: list[HiddenTest], counterfactuals: list[HiddenTest]) -> Iterator[str]:
    places = ("on nearly all the domain", "at every diagnostic condition", "at every hidden condition")
    for place, first, second in zip(places, originals, counterfactuals, strict=False):
        for test in (test for test in (first, second) if not np.isfinite(test.truth).all()):
            yield f"the {test.world.twin} law is infinite or undefined in some experiments"
            return
        for test in (test for test in (first, second) if np.abs(test.truth).max() > LARGEST):
            yield f"the {test.world.twin} law gives readings over {LARGEST:g}. Use a larger unit."
            return
        for test, other in ((first, second), (second, first)):
            run = test.trials.run[test.trials.samples]
            share = len(set(run[(test.errors_of(other.truth) > 1).any(axis=(0, 1))])) / (runs := run[-1] + 1)
            drawn = place == places[0] and runs < test.world.family.domain.size
            if (1 - share) ** runs > _RISK if drawn else share == 0:
                yield f"the twins are not separated: in the {test.world.twin} world, the other law passes {place}"
                return


def leaks(family: Family) -> Iterator[str]:
    public, hidden = family.card.public, family.card.hidden
    prose = [public.title, public.background, public.apparatus_name, public.apparatus_description, public.conditions]
    prose += [item.description for item in (*public.controls, *public.readouts)]
    text = " ".join([family.card.name, *prose])

    def squeezed(text: str) -> str:
        return "".join(text.casefold().split())

    laws = family.original, family.counterfactual
    parts = [part for law in laws for _, part in sides(law)]
    secrets = [hidden.applicability, hidden.counterfactual_applicability, hidden.credit, "counterfactual"]
    secrets += [*(mutation.rationale for mutation in hidden.mutations), *map(expression_to_text, parts)]
    for secret in dict.fromkeys(secrets):
        telling = len(squeezed(secret)) >= _TELLING_LENGTH or re.search(r"\w[*/^]\w", secret)
        if telling and squeezed(secret) in squeezed(text):
            yield f"the public text gives away `{secret[:60]}`"
    numbers = {abs(node) for part in parts for node in walk(part) if isinstance(node, float)}
    numbers |= {abs(constant.value or 0.0) for law in laws for constant in law.consts}
    numbers -= {abs(value) for control in family.domain.controls for value in control.values}
    for written, digits in re.findall(r"((\d+\.?\d*)(?:[eE][-+]?\d+)?)", text):
        if len(digits := digits.replace(".", "").strip("0")) >= _TELLING_DIGITS and any(
            float(f"{number:.{len(digits)}g}") == float(written) for number in numbers
        ):
            yield f"the public text gives away the constant {written}"
