"""The discovery game: scoring laws beside NumPy and sympy, episodes, the oracle, and generating worlds."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import reduce
from multiprocessing import get_context
from pathlib import Path
from random import Random

import numpy as np
from harness import cores, describe_machine, finish, run_command, target, timed

LAWS, POINTS = 10_000, 1000
NAMES = ["length_m", "mass_kg", "angle_deg"]
SHAPES = [
    "{x}",
    "{x}",
    "{x}^2",
    "sqrt({x})",
    "{x}^{c}",
    "exp(-{c}*{x})",
    "log(1 + {x})",
    "sin({c}*{x})",
    "tanh({c}*{x})",
]
SHAPES += ["1/({c} + {x})", "{x}/({c} + {x})", "max({x}, {c})"]
FUNCTIONS = {"negate": np.negative}


def random_laws(count):
    """Sums of one to four terms, each a product of one to three common shapes."""
    random, laws = Random(0), set()

    def number():
        return f"{random.uniform(0.1, 2):.4f}"

    def term():
        factors = (
            random.choice(SHAPES).format(x=random.choice(NAMES), c=number()) for _ in range(random.randint(1, 3))
        )
        return "*".join([number(), *factors])

    while len(laws) < count:
        laws.add(" + ".join(term() for _ in range(random.randint(1, 4))))
    return sorted(laws, key=lambda law: Random(law).random())


def walked(node, inputs):
    if not isinstance(node, dict):
        return node
    if "var" in node:
        return inputs[node["var"]]
    function, args = FUNCTIONS.get(node["op"]) or getattr(np, node["op"]), [walked(a, inputs) for a in node["args"]]
    return function(args[0]) if len(args) == 1 else reduce(function, args)


def errors(values, truth, tolerance):
    found = np.abs(values - truth) / tolerance
    return found.mean(), found.max()


def by_walk(trees, inputs, truth, tolerance):
    """Here a floating-point flag refuses an undefined node, which is cheaper than a test at each."""
    with np.errstate(all="raise", under="ignore"):
        return timed(lambda: [errors(walked(tree, inputs), truth, tolerance) for tree in trees])


def by_sympy(texts, inputs, truth, tolerance):
    import sympy

    def one(text):
        law = sympy.parse_expr(text.replace("^", "**"), {"max": sympy.Max})
        return errors(sympy.lambdify(NAMES, law, "numpy")(*inputs.values()), truth, tolerance)

    one(texts[0])
    return timed(lambda: list(map(one, texts)))


def on_all_cores(pool, peer, items, test):
    """The seconds of the slowest process, without starting it or sending it its share, and the errors."""
    shares = [items[part[0] : part[-1] + 1] for part in np.array_split(range(len(items)), cores())]
    futures = [pool.submit(peer, share, test.trials.inputs, test.truth[0, 0], test.tolerance[0, 0]) for share in shares]
    seconds, found = zip(*(future.result() for future in futures), strict=True)
    return max(seconds), np.concatenate(found)


def scoring():
    from unsatz_jax import worlds
    from unsatz_jax.episodes.answers import read_answer
    from unsatz_jax.language.trees import program_to_tree

    (world,) = worlds.load_worlds("pendulum:counterfactual")
    domain, texts = world.family.domain, random_laws(LAWS)
    test = worlds.HiddenTest(world, domain.trials(domain.draw(np.random.default_rng(0), POINTS)))

    def from_text():
        return test.errors_of_many([test.lower(read_answer(world.card.public, text)) for text in texts])

    programs = [read_answer(world.card.public, text) for text in texts]
    codes, trees = list(map(test.lower, programs)), [program_to_tree(p)["outputs"]["period_s"] for p in programs]
    compiling, _ = timed(test.errors_of_many, codes[:1])
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        turns = [(timed(test.errors_of_many, codes), on_all_cores(pool, by_walk, trees, test)) for _ in range(5)]
        sympy, by_text = on_all_cores(pool, by_sympy, texts[:1000], test)
    ours, walk = np.median([[seconds for seconds, _ in turn] for turn in turns], axis=0)
    found, text = turns[0][0][1], timed(from_text)[0]
    print(
        f"\n{LAWS:,} laws, {POINTS:,} inputs: {ours:.3f} s lowered, {text:.2f} s from text; compiling {compiling:.1f} s"
    )
    print(f"  NumPy tree walk {walk:.3f} s; sympy {sympy * LAWS / 1000:.0f} s (from 1,000); each on all cores")
    gap = max(np.abs(found / turns[0][1][1] - 1).max(), np.abs(found[:1000] / by_text - 1).max())
    target("largest relative gap to the peers' errors", gap, at_most=1e-9)
    target("lowered laws, times the tree walk", walk / ours, at_least=2)
    target("from text, times sympy", sympy * LAWS / 1000 / text, at_least=2)


def random_experiment(briefing, random):
    controls = {
        c["name"]: random.choice(c["allowed_values"])
        if c["allowed_values"]
        else random.uniform(c["minimum"], c["maximum"])
        for c in briefing["controls"]
    }
    experiment = {"controls": controls}
    if time := briefing["time"]:
        experiment["times"] = np.linspace(0, time["duration"], time["max_samples"]).tolist()
    return json.dumps({"kind": "experiment", "experiment": experiment})


def episodes():
    import jax

    from unsatz_jax.episodes import Games

    random, compilations = Random(0), []

    def answer(episode):
        """The family's Original with other constants, so that every answer is new."""
        law = episode.world.family.original
        return str(
            replace(law, consts=tuple(replace(c, value=c.value * random.uniform(0.99, 1.01)) for c in law.consts))
        )

    def played(worlds, count, out=None):
        games = Games(worlds, count, seed=0, out=out, budget=8)
        briefings = games.reset()
        for _ in range(8):
            assert all(
                s.reply["status"] == "VALID" for s in games.step([random_experiment(b, random) for b in briefings])
            )
        assert all(
            s.done for s in games.step([{"kind": "final", "final": {"program": answer(e)}} for e in games.episodes])
        )
        return games

    print("\n1,000 episodes of eight experiments and an answer, in all the law worlds")
    seconds, games = timed(played, ["historical", "temporal"], 1000)
    target("seconds", seconds, at_most=10)
    with tempfile.TemporaryDirectory() as out:
        target("seconds with transcripts", timed(played, ["historical", "temporal"], 1000, out)[0], at_most=10)
    print(f"  their extrapolation scores and equivalence checks, later: {timed(games.results)[0]:.1f} s")

    print("\nA warm reply to an experiment: the median in the slowest world")
    from unsatz_jax.episodes import Game
    from unsatz_jax.worlds import load_worlds

    for name, collections, limit in (("a law", ["historical", "temporal"], 1), ("a trajectory", ["dynamical"], 20)):
        medians = []
        for world in load_worlds(collections):
            briefing = (game := Game(world, seed=0, budget=9)).reset()
            medians.append(np.median([timed(game.step, random_experiment(briefing, random))[0] for _ in range(9)]))
        target(f"milliseconds for {name}", 1e3 * max(medians), at_most=limit)

    played("dynamical", 100)
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append("compile" in event)
    )
    seconds, _ = timed(played, "dynamical", 100)
    print(f"\n100 episodes in the dynamical worlds: {seconds:.1f} s")
    target("compilations for their new answers", sum(compilations), at_most=0)


def generating():
    print("\nunsatz worlds generate 1000, from all families")
    with tempfile.TemporaryDirectory() as folder:
        for state in ("an empty", "a filled"):
            out = Path(folder, state)
            seconds, _ = run_command("worlds", "generate", 1000, "--out", out, cache=Path(folder, "cache"))
            target(f"seconds with {state} cache", seconds, at_most=60)


if __name__ == "__main__":
    describe_machine("numpy", "sympy")
    scoring()
    episodes()
    generating()
    finish()
