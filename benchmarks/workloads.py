"""The reference workload, and generated ones with other terms and sizes."""

import json
import math
import re
from dataclasses import dataclass
from functools import partial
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


def measured(programs, random, times, draw_params, usable):
    """Noisy runs of the first program whose paths are `usable`. `times` has an array for each experiment."""
    for text in programs.values():
        program = parse(text)
        field, params, states = vector_field(program, math), draw_params(len(program.params)), len(program.states)
        firsts = random.uniform(0.2, 2, (len(times), states))
        firsts = np.where([s.initial is None for s in program.states], firsts, [s.initial or 0 for s in program.states])
        paths = [odeint(lambda y, _, f=field, p=params: f(y, p), *run) for run in zip(firsts, times, strict=True)]
        if all(map(usable, paths)):
            break
    for path in paths:
        path[1:] += 0.02 * random.standard_normal(path[1:].shape)
    table = pd.DataFrame(np.vstack(paths), columns=[state.name for state in program.states])
    table.insert(0, "t", np.concatenate(times))
    table.insert(0, "experiment", np.repeat(np.arange(len(times)), list(map(len, times))))
    return table.drop(columns=[state.name for state in program.states if state.initial is not None])


def _modest(path):
    return np.abs(path).max() < 10 and np.abs(path[-1]).min() > 0.1


def _workload(name, programs, random, times):
    return Workload(name, programs, measured(programs, random, times, partial(random.uniform, 0.3, 1.5), _modest))


def _even(experiments, rows, step=0.25):
    return [np.linspace(0, step * rows, rows + 1)] * experiments


def generated(name, terms, *, states, experiments, rows, count, terms_each=1, seed=1):
    random = np.random.default_rng(seed)
    return _workload(name, random_programs(random, count, terms, states, terms_each), random, _even(experiments, rows))


def stiff_kinetics(count, seed):
    """Mass action among four species, with one fast pair of reactions and three slow ones."""
    random, texts = np.random.default_rng(seed), {}
    while len(texts) < count:
        a, b, c, d = (f"x{i}" for i in random.permutation(4))
        slow = [tuple(f"x{i}" for i in random.permutation(4)[: random.integers(2, 4)]) for _ in range(3)]
        changes = {f"x{i}": [] for i in range(4)}
        for k, (*used, made) in enumerate([(a, b, c), (c, d), *slow]):
            for name, sign in (*((name, "-") for name in used), (made, "+")):
                changes[name].append(f"{sign} {'*'.join([f'k{k}', *used])}")
        equations = [f"d{name}/dt = {' '.join(terms)}" for name, terms in changes.items()]
        texts["\n".join(["param k0, k1 in [100, 100000]; param k2, k3, k4 in [0.05, 5]", *equations])] = None
    programs, times = {f"g{i}": text for i, text in enumerate(texts)}, [np.append(0, np.geomspace(1e-4, 20, 30))] * 2
    rates = np.array([3000, 800, 0.7, 1.3, 0.4])
    return Workload("stiff kinetics", programs, measured(programs, random, times, lambda _: rates, np.any))


def awkward(count, seed):
    """Shapes of work other than the reference's. The costly ones get fewer programs."""
    random = np.random.default_rng(seed)

    def drawn(states, count=count, terms_each=1):
        return random_programs(random, count, REFERENCE_TERMS, states, terms_each)

    mixed = [text for terms in (1, 2, 3) for text in drawn(3, count // 3, terms).values()]
    hidden = {name: f"{text}\nx2(0) = 1" for name, text in drawn(3).items()}
    ragged = [np.append(0, random.uniform(0.05, 0.3, rows).cumsum()) for rows in (4, 6, 9, 12, 20, 30, 50, 120)]
    return [
        _workload("mixed sizes", {f"g{i}": text for i, text in enumerate(mixed)}, random, _even(4, 40)),
        _workload("a hidden state", hidden, random, _even(4, 40)),
        _workload("ragged experiments", drawn(3), random, ragged),
        _workload("10 states", drawn(10, count // 5), random, _even(4, 40)),
        _workload("100,000 rows", drawn(3, count // 50), random, _even(4, 25_000, step=4e-4)),
        stiff_kinetics(count // 5, seed),
    ]


def untuned(count, seed=2):
    """Workloads on whose programs and data no setting of the search was chosen."""
    made = partial(generated, count=count, seed=seed)
    return [
        made("2 states, saturating terms", SATURATING_TERMS, states=2, terms_each=2, experiments=2, rows=60),
        made("5 states, reference terms", REFERENCE_TERMS, states=5, experiments=3, rows=25),
        made("3 states, rare operators", RARE_TERMS, states=3, experiments=8, rows=20),
        *awkward(count, seed),
    ]
