"""The public part of a card, for a person."""

from typing import Any

from unsatz_jax.cli.display import print_table, say


def print_public(card: dict[str, Any]) -> None:
    say(f"{card['title']}\n\n{card['background']} {card['apparatus_description']} {card['conditions']}\n")
    rows = [["control", "unit", "values", ""]]
    for c in card["controls"]:
        values = ", ".join(map(str, c["allowed_values"] or ())) or "{minimum:.10g} to {maximum:.10g}".format(**c)
        rows.append([c["name"], c["unit"], values + " (may vary)" * c["varies"], c["description"]])
    rows.append(["readout", "", "", ""])
    for r in card["readouts"]:
        limits = [f"{name} {r[name]:g}" for name in ("resolution", "noise") if r[name]]
        rows.append([r["name"], r["unit"], ", ".join(limits) or "exact", r["description"]])
    print_table(rows)
    if time := card["time"]:
        say("A run lasts {duration:g} {unit}, with up to {max_samples} samples.".format(**time))
        if any(c["varies"] for c in card["controls"]):
            say(f"A control that may vary changes up to {time['max_changes']} times in a run.")
