"""The public part of a card in words and cells, for the terminal and the notebook."""

from typing import Any

from unsatz_jax.data.blocks import Block, Lines, Table


def public_blocks(card: dict[str, Any]) -> list[Block]:
    """From a card's public fields, or from a briefing."""
    controls, readouts = [["control", "unit", "values", ""]], [["readout", "unit", "precision", ""]]
    for c in card["controls"]:
        values = ", ".join(map(str, c["allowed_values"] or ())) or "{minimum:.10g} to {maximum:.10g}".format(**c)
        controls.append([c["name"], c["unit"], values + " (may vary)" * c["varies"], c["description"]])
    for r in card["readouts"]:
        limits = [f"{name} {r[name]:g}" for name in ("resolution", "noise") if r[name]]
        readouts.append([r["name"], r["unit"], ", ".join(limits) or "exact", r["description"]])
    runs = []
    if time := card["time"]:
        runs.append("A run lasts {duration:g} {unit}, with up to {max_samples} samples.".format(**time))
        if any(c["varies"] for c in card["controls"]):
            runs.append(f"A control that may vary changes up to {time['max_changes']} times in a run.")
    prose = f"{card['background']} {card['apparatus_description']} {card['conditions']}"
    return [Lines([card["title"]]), Lines(prose.strip().splitlines()), Table(controls), Table(readouts), Lines(runs)]
