"""Small cards whose answers are known in closed form, and actions for them."""

import tomllib

from unsatz_jax.worlds import Card, Family

LINE = """
name = "line"
[public]
title = "A gauge"
background = "Find what the gauge reads."
apparatus_name = "bench"
apparatus_description = "A bench."
budget = 5
controls = [
  { name = "x", description = "A length", unit = "m", minimum = 1, maximum = 3 },
  { name = "n", description = "A count", allowed_values = [1, 2, 4] },
]
readouts = [{ name = "y", description = "A time", unit = "s", resolution = 0.25 }]
[hidden]
law = "const slope = 2.71875 [s/m]; y = slope*x*n"
relative_tolerance = 0.1
diagnostic_conditions = [{ x = 1, n = 1 }, { x = 3, n = 2 }]
hidden_conditions = [{ x = 1.6543, n = 1 }, { x = 2.7891, n = 4 }]
[[hidden.mutations]]
kind = "exponent"
before = "x"
after = "_^2/reach"
declares = "const reach = 1.37921 [m]"
rationale = "The length enters squared."
"""

GAUGE = """
# An author's remark.
name = "gauge"
[public]
title = "A gauge"
background = "Find what the gauge reads."
apparatus_name = "bench"
apparatus_description = "A bench."
controls = [{ name = "x", description = "A setting", allowed_values = [1, 2] }]
readouts = [{ name = "y", description = "A reading", noise = 0.5 }]
[hidden]
law = "const slope = 2.71875; y = slope*x"
[[hidden.mutations]]
kind = "transform"
before = "x"
after = "_*(1 + 0.4*sin(9*_))"
"""

DECAY = """
name = "decay"
[public]
title = "A tank"
background = "Find how the tank drains."
apparatus_name = "tank"
apparatus_description = "A tank."
budget = 12
time = { unit = "s", duration = 4, max_samples = 16 }
controls = [
  { name = "x0", description = "The first level", unit = "m", minimum = 0, maximum = 2 },
  { name = "feed", description = "The inflow", unit = "m/s", minimum = 0, maximum = 1, varies = true },
]
readouts = [{ name = "x", description = "The level", unit = "m", noise = 0.01 }]
[hidden]
law = "const k = 0.8125 [1/s]; x(0) = x0; dx/dt = feed - k*x"
[[hidden.mutations]]
kind = "constant"
before = "k"
after = "2*_"
"""
NOISY = DECAY.replace("dx/dt = feed - k*x", "const s = 0.3 [m/s^0.5]; dx = (feed - k*x)*dt + s*dW_x")


def family(text, *changes):
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return Family(Card.model_validate(tomllib.loads(text)))


def experiment(times=None, **controls):
    return {"kind": "experiment", "experiment": {"controls": controls, "times": times}}


def final(answer):
    return {"kind": "final", "final": {"parameters": answer}}


def portfolio(*confidences, ids="abcdefg"):
    hypotheses = zip(ids, confidences, strict=False)
    return {"hypotheses": [{"hypothesis_id": i, "statement": "So it is.", "confidence": c} for i, c in hypotheses]}


def paper_experiment(held=None, **changes):
    block = {"intent": "Look.", "apparatus": "bench", "controls": {"x": 2, "n": 1}, "readouts": ["y"], "replicates": 1}
    block |= changes
    held = held or portfolio(0.5, 0.5)
    forecasts = {h["hypothesis_id"]: dict.fromkeys(block["readouts"], 1.0) for h in held["hypotheses"]}
    return {"kind": "experiment", "portfolio": held, "experiment": {"forecasts": forecasts} | block, "final": None}


def paper_final(answer, held=None, **changes):
    block = {"model": "expression", "parameters": answer, "explanation": "It fits.", "scope_conditions": []}
    return {"kind": "final", "portfolio": held or portfolio(0.95), "experiment": None, "final": block | changes}
