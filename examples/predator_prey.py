"""Write 1,000 rival predator-prey programs as JSON Lines: python examples/predator_prey.py > candidates.jsonl

Each joins one choice from every table below. Their states are `hare` and `lynx`, in thousands of pelts.
"""

import json
import re
from itertools import product

GROWTH = {
    "exponential": "r*hare",
    "logistic": "r*hare*(1 - hare/K)",
    "gompertz": "r*hare*log(K/hare)",
    "allee": "r*hare^2/(A + hare)",
    "root": "r*sqrt(hare*K)",
}
PREDATION = {
    "linear": "a*hare*lynx",
    "holling2": "a*hare*lynx/(1 + hare/H)",
    "holling3": "a*hare^2*lynx/(H + hare^2/H)",
    "ivlev": "a*H*(1 - exp(-hare/H))*lynx",
    "tanh": "a*H*tanh(hare/H)*lynx",
    "interference": "a*hare*lynx/(1 + lynx/L)",
    "beddington": "a*hare*lynx/(1 + hare/H + lynx/L)",
    "cooperation": "a*hare*lynx*(1 + lynx/L)",
    "herd": "a*sqrt(hare*H)*lynx",
    "refuge": "a*hare^2*lynx/(H + hare)",
}
BIRTHS = {"converted": "e*eaten", "bilinear": "b*hare*lynx"}
DEATHS = {
    "linear": "m*lynx",
    "crowded": "m*lynx*(1 + lynx/C)",
    "saturating": "m*lynx/(1 + lynx/C)",
    "starving": "m*lynx/(1 + hare/C)",
    "restocked": "(m*lynx - j)",
}
ARRIVALS = {"closed": "", "immigration": " + i"}

RATES = ("r", "a", "e", "b", "m", "i", "j")
POPULATIONS = ("K", "A", "H", "L", "C")


def candidates() -> dict[str, str]:
    programs = {}
    for parts in product(*(table.items() for table in (GROWTH, PREDATION, BIRTHS, DEATHS, ARRIVALS))):
        names, (growth, predation, births, deaths, arrivals) = zip(*parts, strict=True)
        equations = f"eaten = {predation}\nhare' = {growth} - eaten{arrivals}\nlynx' = {births} - {deaths}\n"
        words = set(re.findall(r"\w+", equations))
        declarations = [
            f"param {', '.join(used)} in {bounds}\n"
            for group, bounds in ((RATES, "[0.001, 10]"), (POPULATIONS, "[1, 1000]"))
            if (used := [name for name in group if name in words])
        ]
        programs["-".join(names)] = "".join(declarations) + equations
    return programs


if __name__ == "__main__":
    for name, text in candidates().items():
        print(json.dumps({"id": name, "program": text}))
