"""The built-in players on the Historical Counterfactual worlds, and on freshly generated ones, with 32 experiments."""

import argparse
import tempfile

from harness import describe_machine, finish, target, timed

from unsatz_jax import worlds
from unsatz_jax.episodes import load_player, play


def played(title, chosen, name, protocol, options):
    with tempfile.TemporaryDirectory() as out:
        player = load_player(name, options.seconds)
        seconds, results = timed(play, chosen, player, out, protocol=protocol, budget=32, seed=options.seed)
    weak, form = (sum(getattr(result, mark) for result in results) for mark in ("weak_success", "same_form"))
    print(f"\n{title}, {name}: weak {weak} of {len(results)}, same form {form}; {seconds / len(results):.0f} s each")
    for result in (result for result in results if not result.weak_success):
        print(
            f"  failed {result.world}: largest error {result.largest_error or float('nan'):.3g} {result.message}",
            flush=True,
        )
    return 100 * weak / len(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--generated", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    describe_machine()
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
