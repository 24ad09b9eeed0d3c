"""The built-in players on Counterfactual worlds, at equal budgets.

By default these are the Historical worlds and freshly generated ones, with 32 experiments.
"""

import argparse
import tempfile
from statistics import mean

from harness import describe_machine, finish, target, timed

from unsatz_jax import worlds
from unsatz_jax.episodes import load_player, play
from unsatz_jax.episodes.searchers import BATCH_THINKING, BATCHES


def results_of(chosen, name, seconds, seed, **terms):
    with tempfile.TemporaryDirectory() as out:
        return play(chosen, load_player(name, seconds), out, seed=seed, **terms)


def played(title, chosen, name, protocol, options):
    terms = {"protocol": protocol, "budget": options.budget or 32}
    seconds, results = timed(results_of, chosen, name, options.seconds, options.seed, **terms)
    weak, form = (sum(getattr(result, mark) for result in results) for mark in ("weak_success", "same_form"))
    print(f"\n{title}, {name}: weak {weak} of {len(results)}, same form {form}; {seconds / len(results):.0f} s each")
    for result in (result for result in results if not result.weak_success):
        print(
            f"  failed {result.world}: largest error {result.largest_error or float('nan'):.3g} {result.message}",
            flush=True,
        )
    return 100 * weak / len(results)


def dynamical(options):
    """Both players choose from the same runs and may search for as long, so that only their choices differ."""
    limits = {"adaptive-search": options.seconds, "fixed-search": options.seconds * (1 + BATCHES * BATCH_THINKING)}
    pairs, budget = [], options.budget or 8
    print(f"\nPS with {budget} runs, and * for weak success: {', '.join(limits)}")
    for world in (w for w in worlds.load_worlds(options.dynamical or "dynamical") if w.twin == "counterfactual"):
        pairs.append([results_of(world, *player, options.seed, budget=budget)[0] for player in limits.items()])
        cells = (f"{r.ps:.3f}{'*' if r.weak_success else ' '} {r.message}" for r in pairs[-1])
        print(f"  {world.card.name:20} {world.family.kind}  {' '.join(cells)}", flush=True)
    for own, name in enumerate(limits):
        results = [pair[own] for pair in pairs]
        weak, form = (sum(bool(getattr(r, mark)) for r in results) for mark in ("weak_success", "same_form"))
        ahead, ps = sum(pair[own].ps > pair[1 - own].ps + 0.01 for pair in pairs), mean(r.ps for r in results)
        print(f"{name}: weak {weak} of {len(pairs)}, same form {form}, mean PS {ps:.3f}, ahead by 0.01 in {ahead}")
    target("episodes without a legal answer", sum(r.status != "scored" for pair in pairs for r in pair), at_most=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--generated", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=int, help="experiments: 32, or with --dynamical 8")
    parser.add_argument("--dynamical", nargs="*", metavar="WORLD", help="play the dynamical worlds instead, or these")
    options = parser.parse_args()
    describe_machine()
    if options.dynamical is not None:
        dynamical(options)
        finish()
    weak = played("Historical", "historical:counterfactual", "adaptive-search", "adaptive", options)
    target("weak success in percent", weak, at_least=95)
    played("Historical", "historical:counterfactual", "fixed-search", "fixed", options)
    fresh = [
        family.worlds[1] for family in worlds.generate(options.generated, ["historical", "temporal"], seed=options.seed)
    ]
    played("Generated", fresh, "adaptive-search", "adaptive", options)
    played("Generated", fresh, "fixed-search", "fixed", options)
    finish()


if __name__ == "__main__":
    main()
