"""The commands of the discovery game and its worlds."""

import tempfile
from functools import cache, partial
from pathlib import Path

import budget as fits
import calls
import harness
import numpy as np
import provider
from case import Case, Peer, flags, written

from unsatz_jax import episodes, report, worlds
from unsatz_jax.engine.workers import available_workers

PLAYER = str(provider.POWER_LAW)
FEW = "torricelli_efflux", {"repeats": 1, "budget": 8, "seed": 7}


def many(repeats):
    """Each repeat is 40 episodes, or 20 where a twin is drawn in secret."""
    return "historical", FEW[1] | {"repeats": repeats}


def budget(world, replicates):
    (chosen,), worker, ladder, kept = worlds.load_worlds(world), available_workers()[0], 5, 30
    truth, tables, starts = fits.workload(chosen, worker)
    law = fits.numpy_law(chosen, truth)

    def gap(_, sse):
        """The share of the peer's fits in which the kernel behind `budget` ends over 0.1% higher."""
        return np.mean(fits.ours(truth, tables, [starts], worker)[0].sse[: len(sse)] > 1.001 * sse)

    # The truth and each kept rival, on every replicate of every budget. Screening and scoring are left out.
    count = (1 + kept) * replicates * ladder
    name = f"SciPy `least_squares` for {count:,} of its fits, scaled from {fits.PEER_SETS} of the true law"
    peer = Peer(
        name, partial(fits.scipy_loop, law, tables, starts), gap, 0.05, count / fits.PEER_SETS / harness.cores()
    )
    options = {"replicates": replicates, "kept": kept, "seed": 7}
    return Case(["budget", world, *flags(options)], partial(worlds.calibrate, world, **options), peer)


def play(source, options):
    command = ["play", source, "--player", PLAYER, "--out", "run", *flags(options)]
    return Case(command, partial(calls.play, source, PLAYER, "run", **options))


def play_model(source, options):
    command = ["play", source, "--model", (model := provider.player()), "--out", "run", *flags(options)]
    return Case(command, partial(episodes.play_model, source, model, "run", **options))


def served(*arguments, cache):
    from mcp import StdioServerParameters

    server = StdioServerParameters(command=harness.COMMAND, args=[*map(str, arguments)], env=harness.with_cache(cache))
    return harness.timed(calls.play_over_mcp, server, PLAYER)


def serve(source, options):
    command = ["serve", source, "--out", "run", *flags(options)]
    return Case(command, partial(calls.serve, source, PLAYER, **options), run=served)


def played(source, options):
    episodes.play(source, provider.power_law(), "run", **options)
    return "run"


def replay(*run):
    return Case(["replay", played(*run)], partial(episodes.replay, "run"))


def judge(*run):
    return Case(["judge", played(*run), "--model", (model := provider.judge())], partial(episodes.judge, "run", model))


def report_run(*run):
    return Case(["report", played(*run), "--out", "out.html"], partial(report.report_runs, ["run"], "out.html"))


@cache
def _generated(count):
    folder = tempfile.TemporaryDirectory()
    worlds.generate_into(folder.name, count, seed=8)
    return folder


def list_worlds(count=None):
    source = _generated(count).name if count else "all"
    return Case(["worlds", "list", source], partial(calls.describe_worlds, source))


def check_worlds(count):
    source = _generated(count).name
    return Case(["worlds", "check", source], partial(worlds.check, source))


def generate(count):
    call = partial(worlds.generate_into, "cards", count, seed=7, processes=harness.cores())
    return Case(["worlds", "generate", count, "--out", "cards", "--seed", 7], call)


def curate(count):
    extractor, reviewer, paper = provider.curators()
    Path("papers").mkdir()
    for number in range(count):
        written(f"papers/{number}.tex", paper(f"p{number}"))
    options = {"out": "cards", "reviewer": reviewer, "pilot": PLAYER, "seed": 7}
    command = ["worlds", "curate", "papers", "--model", extractor, *flags(options)]
    return Case(command, partial(calls.curate, "papers", extractor=extractor, **options))


CASES = {
    "`budget`, 1 law world, 5 replicates": partial(budget, "rc_discharge:counterfactual", 5),
    "`budget`, 1 law world, 500 replicates": partial(budget, "rc_discharge:counterfactual", 500),
    "`play` by a script, 2 episodes": partial(play, *FEW),
    "`play` by a script, 400 episodes": partial(play, *many(10)),
    "`play` by a scripted model, 2 episodes": partial(play_model, *FEW),
    "`play` by a scripted model, 400 episodes": partial(play_model, *many(10)),
    "`serve` to an MCP client, 1 episode": partial(serve, *FEW),
    "`serve` to an MCP client, 200 episodes": partial(serve, *many(10)),
    "`replay`, 2 episodes": partial(replay, *FEW),
    "`replay`, 400 episodes": partial(replay, *many(10)),
    "`judge` by a scripted model, 2 episodes": partial(judge, *FEW),
    "`judge` by a scripted model, 400 episodes": partial(judge, *many(10)),
    "`report`, 2 episodes": partial(report_run, *FEW),
    "`report`, 400 episodes": partial(report_run, *many(10)),
    "`worlds list`, the 57 shipped cards": list_worlds,
    "`worlds list`, 1,000 generated cards": partial(list_worlds, 1000),
    "`worlds check`, 2 generated cards": partial(check_worlds, 2),
    "`worlds check`, 1,000 generated cards": partial(check_worlds, 1000),
    "`worlds show`": partial(Case, ["worlds", "show", FEW[0]], partial(calls.public_card, FEW[0])),
    "`worlds generate`, 2 cards": partial(generate, 2),
    "`worlds generate`, 1,000 cards": partial(generate, 1000),
    "`worlds curate` by scripted models, 1 paper": partial(curate, 1),
    "`worlds curate` by scripted models, 100 papers": partial(curate, 100),
}
