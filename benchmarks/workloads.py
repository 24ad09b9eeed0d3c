"""The reference workload, and generated ones with other terms and sizes."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from peers import vector_field
from scipy.integrate import odeint

from unsatz_jax import parse

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# In a term, a and b are parameters and x and y are states.
REFERENCE_TERMS = ("a*x", "-a*x*y", "a*exp(-x)", "a*x/(b+y*y)", "a*sin(x)*y", "a*x/(b+x)")
SATURATING_TERMS = ("a*tanh(x)", "a*x^2/(b+x^2)", "a/(1+b*y^2)", "a*log(1+x^2)", "a*cos(x)", "-a*x*y^2", "a*x")
RARE_TERMS = ("a*atan(b*x)", "a*erf(x)", "a*sqrt(b+x^2)", "a*(1+x^2)^(-b)", "a*asinh(x*y)", "a*x")


@dataclass(frozen=True)
class Workload:
    name: str
    programs: dict[str, str]
    table: pd.DataFrame


def reference():
    """None where the shared data are absent."""
    folder = SHARED / "workload"
    if not folder.exists():
        return None
    records = map(json.loads, (folder / "programs.jsonl").read_text().splitlines())
    return Workload("reference", {r["id"]: r["program"] for r in records}, pd.read_csv(folder / "data.csv"))


def random_programs(random, count, terms, states, terms_each=1):
    """Distinct programs in which each state has a linear decay and some drawn terms."""
    texts = {}
    while len(texts) < count:
        names, equations = [], []

        def parameter(names=names):
            names.append(f"p{len(names)}")
            return names[-1]

        for i in range(states):
            drawn = []
            for term in random.choice(terms, terms_each):
                letters = dict(zip("xy", (f"x{j}" for j in random.integers(states, size=2)), strict=True))
                letters |= {letter: parameter() for letter in "ab" if letter in _words(term)}
                drawn.append("".join(letters.get(word, word) for word in _words(term)))
            equations.append(f"dx{i}/dt = {' + '.join(drawn)} - {parameter()}*x{i}")
        texts["\n".join([f"param {', '.join(names)} in [0.05, 5]", *equations])] = None
    return {f"g{i}": text for i, text in enumerate(texts)}


def _words(term):
    return re.findall(r"[a-z]+|.", term)


def generated(name, terms, *, states, experiments, rows, count, terms_each=1, seed=1):
    """Programs, and noisy data from the first of them that stays within a modest range."""
    random = np.random.default_rng(seed)
    programs = random_programs(random, count, terms, states, terms_each)
    times = np.linspace(0, 0.25 * rows, rows + 1)
    for text in programs.values():
        program = parse(text)
        field, params = vector_field(program, math), random.uniform(0.3, 1.5, len(program.params))
        firsts = random.uniform(0.2, 2, (experiments, states))
        paths = np.array([odeint(lambda y, _, f=field, p=params: f(y, p), first, times) for first in firsts])
        if np.abs(paths).max() < 10 and np.abs(paths[:, -1]).min() > 0.1:
            break
    paths[:, 1:] += 0.02 * random.standard_normal(paths[:, 1:].shape)
    table = pd.DataFrame(paths.reshape(-1, states), columns=[f"x{i}" for i in range(states)])
    table.insert(0, "t", np.tile(times, experiments))
    table.insert(0, "experiment", np.repeat(np.arange(experiments), len(times)))
    return Workload(name, programs, table)


def untuned(count):
    """Workloads on which no setting of the search was chosen."""
    return [
        generated("2 states, saturating terms", SATURATING_TERMS, states=2, terms_each=2, experiments=2, rows=60,
                  count=count),
        generated("5 states, reference terms", REFERENCE_TERMS, states=5, experiments=3, rows=25, count=count),
        generated("3 states, rare operators", RARE_TERMS, states=3, experiments=8, rows=20, count=count),
    ]  # fmt: skip
