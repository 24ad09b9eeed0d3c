"""From an extracted relation to a card, with no model's help."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import ValidationError
lazy from pint import PintError

from unsatz_jax.engine.graph import Graph
from unsatz_jax.errors import DataError
from unsatz_jax.language.printing import expression_to_text
from unsatz_jax.language.syntax import Fault
from unsatz_jax.worlds.card import Card, Control, Source, first_problem
from unsatz_jax.worlds.checking import leaks, undefined, unit_problems
from unsatz_jax.worlds.curation.packet import Packet
from unsatz_jax.worlds.curation.relation import Conversion, Relation, Varied
from unsatz_jax.worlds.family import Family
from unsatz_jax.worlds.hidden_test import readout_names
lazy from unsatz_jax.language.units import read_unit

_MARGIN = 0.1  # of a range, at each end
_STEP, _LEAST_SINGULAR_VALUE = 1e-5, 1e-7  # the second is well above the error of a central difference
_TELLING_TITLE = 5  # words


def _factor(conversion: Conversion) -> float:
    """The number that, with this unit, is exactly one."""
    try:
        return float(f"{1 / (1.0 * read_unit(conversion.unit.strip())).m_as('dimensionless'):.15g}")
    except Fault, PintError, ArithmeticError:
        raise DataError(f"conversions.{conversion.name}: [{conversion.unit}] is no ratio of like units") from None


def _law(relation: Relation) -> str:
    """Printed from checked names, numbers and trees, so that a reply cannot slip in a statement."""
    given = [(item.name, item.value, item.unit) for item in (*relation.parameters, *relation.constants)]
    given += [(item.name, _factor(item), item.unit) for item in relation.conversions]
    lines = [f"const {name} = {value!r} [{unit.strip() or 1}]" for name, value, unit in given]
    outputs = {readout.name for readout in relation.readouts}
    lines += [f"{'output ' * (e.name in outputs)}{e.name} = {expression_to_text(e.tree)}" for e in relation.formula]
    return "\n".join(lines) + "\n"


def _shrunk(varied: Varied) -> Control:
    control = Control(**varied.model_dump(exclude={"anchors"}))
    if control.allowed_values:
        return control
    low, high = control.bounds
    ends = (float(f"{low * (1 - share) + high * share:.14g}") for share in (_MARGIN, 1 - _MARGIN))
    return Control.model_validate(control.model_dump() | dict(zip(("minimum", "maximum"), ends, strict=True)))


def _public(relation: Relation) -> dict[str, Any]:
    controls, readouts = (", ".join(item.name for item in items) for items in (relation.controls, relation.readouts))
    scope = relation.domain
    return {
        "title": textwrap.shorten(relation.readouts[0].description, 100, placeholder="…").rstrip("."),
        "background": f"{scope.system.description.strip().rstrip('.')}. Find how the readouts depend on the controls.",
        "apparatus_name": "bench",
        "apparatus_description": f"It sets {controls}, and reads {readouts} without noise.",
        "conditions": scope.conditions.description if scope.conditions else "",
        "controls": [_shrunk(control) for control in relation.controls],
        "readouts": [readout.model_dump(exclude={"anchors"}) for readout in relation.readouts],
    }


def draft(relation: Relation, packet: Packet, source: Source, extractor: str) -> Card:
    """A card whose Counterfactual is still its Original. An error here is one of form, which a retry may mend."""
    anchors = {
        field: [{"lines": lines, "origin": packet.origin(*lines)} for lines in fact.anchors]
        for field, fact in relation.facts
    }
    cited = [source.title, source.doi and f"DOI {source.doi}", source.arxiv and f"arXiv:{source.arxiv}"]
    provenance = {"label": "model-labelled", "extractor": extractor, "source": source, "packet": packet.sha256}
    hidden = {
        "law": _law(relation),
        "applicability": relation.domain.validity.description,
        "credit": "; ".join(filter(None, [*cited, f"model-labelled: extracted by {extractor}"])),
        # Not even the extrapolation test leaves what the paper covers.
        "extrapolation": {c.name: [c.minimum, c.maximum] for c in relation.controls if not c.allowed_values},
        "mutations": [{"kind": "constant", "target": relation.readouts[0].name, "after": "_"}],
        "provenance": provenance | {"anchors": anchors},
    }
    # A player sees the name, so it is not the paper's.
    name = re.sub(r"[^a-z0-9]+", "_", relation.readouts[0].name.lower()).strip("_")[:60] or "law"
    try:
        fields = {"name": name, "collection": "curated", "public": _public(relation), "hidden": hidden}
        family = Family(Card.model_validate(fields))
    except ValidationError as error:
        raise DataError(first_problem(error)) from None
    for problem in unit_problems(family.worlds[0]):
        raise DataError(problem)
    diagnostic, tested = ([dict(s.controls) for s in family.domain.setups(each)] for each in family.domain.frozen)
    conditions = {"diagnostic_conditions": diagnostic, "hidden_conditions": tested}
    return family.card.model_copy(update={"hidden": family.card.hidden.model_copy(update=conditions)})


def _rank(family: Family, parameters: dict[str, float]) -> int:
    """Of the readouts' relative change with each parameter's, at the diagnostic conditions."""
    points = dict(zip(family.domain.names, family.domain.frozen[0].T, strict=True))

    def readouts(values: dict[str, float]) -> Any:
        graph = Graph(family.original, values)
        found = graph.evaluate(list(map(graph.add, readout_names(family))), points)
        return np.array([values + np.zeros(len(family.domain.frozen[0])) for values in found])

    size, columns = np.abs(readouts({})).max(axis=1, keepdims=True), []
    for name, value in parameters.items():
        above, below = (readouts({name: value + step * (abs(value) or 1)}) for step in (_STEP, -_STEP))
        columns.append(((above - below) / (2 * _STEP * np.where(size > 0, size, 1))).ravel())
    # A parameter at the edge of where the law is defined has no sensitivity.
    matrix = np.array([column if np.isfinite(column).all() else np.zeros_like(column) for column in columns])
    singular = np.linalg.svd(matrix, compute_uv=False)
    return int((singular > _LEAST_SINGULAR_VALUE * max(1, singular[0])).sum())


def draft_problems(card: Card, relation: Relation, source: Source) -> Iterator[str]:
    """The first of them is reason enough, and the later checks need the earlier ones to pass."""
    family, hidden = Family(card), card.hidden
    if any(condition in hidden.diagnostic_conditions for condition in hidden.hidden_conditions):
        yield "the controls have too few settings for separate diagnostic and hidden conditions"
    yield from undefined(family.worlds[0])
    yield from leaks(family)
    public = card.public.model_dump_json().casefold()
    title = source.title if len(source.title.split()) >= _TELLING_TITLE else ""
    for mark in (mark for mark in (source.doi, re.sub(r"v\d+$", "", source.arxiv), title) if mark):
        if mark.casefold() in public:
            yield f"the public text names the paper: {mark}"
    parameters = {parameter.name: parameter.value for parameter in relation.parameters}
    if parameters and (rank := _rank(family, parameters)) < len(parameters):
        yield f"the diagnostic conditions cannot tell the {len(parameters)} parameters apart: their rank is {rank}"
