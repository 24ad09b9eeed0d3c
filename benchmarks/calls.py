"""The Python side of commands that are more than one call. Each imports for itself, to leave a fresh process cold."""

import asyncio
import hashlib
import os
import runpy
from pathlib import Path


def describe_worlds(source):
    from unsatz_jax.worlds.catalog import choices

    return [world.describe() for choice in choices(source, checked=False) for world in choice]


def public_card(name):
    from unsatz_jax.worlds.catalog import one_choice

    return one_choice(name, checked=False)[0].card.public.model_dump()


def play(worlds, player, out, **options):
    from unsatz_jax import episodes

    return episodes.play(worlds, episodes.load_player(player, 10.0), out, **options)


def curate(papers, out, pilot, **options):
    from unsatz_jax import worlds

    def solves(world, budget):
        return play(world, pilot, f"pilots/{os.urandom(8).hex()}", budget=budget)[0].weak_success

    return worlds.curate(papers, out, pilot=worlds.Pilot("pilot", solves), **options)


def play_over_mcp(server, player):
    """Every episode that a server has, through the SDK's client, with one draft fitted in each."""
    from mcp import Client

    act = runpy.run_path(player)["play"]

    async def talk():
        async with Client(server) as client:

            async def call(tool, **arguments):
                if (result := await client.call_tool(tool, arguments)).is_error:
                    raise RuntimeError(result.content)
                return result.structured_content

            while True:
                briefing, history = await call("read_card"), []
                while (action := act(briefing, history))["kind"] == "experiment":
                    history.append(await call("experiment", **action["experiment"]))
                await call("fit_draft", program=action["final"]["program"])
                if not (await call("submit", answer=action["final"]["program"]))["episodes_left"]:
                    return

    asyncio.run(talk())


def serve(worlds, player, budget, **options):
    from unsatz_jax.episodes import Terms
    from unsatz_jax.episodes.run import open_run
    from unsatz_jax.episodes.server import build_server

    with open_run(worlds, "run", Terms.of(budget=budget), player="mcp", both=False, **options) as run:
        play_over_mcp(build_server(run), player)


def stand_in(name):
    return name.encode().ljust(100_000)


def trust_stand_ins():
    """`fetch` keeps only files with the authors' hashes, and their files are not here to be served."""
    from unsatz_jax.enso.sources import PAPER_FILES

    PAPER_FILES.update({name: hashlib.sha256(stand_in(name)).hexdigest() for name in PAPER_FILES})


def fetch(out, url):
    from unsatz_jax import enso

    trust_stand_ins()
    enso.fetch(out, url=url)
    return {path.name: path.read_bytes() for path in Path(out).iterdir()}


if __name__ == "__main__":  # the command, for `fetch`
    from unsatz_jax.cli.main import run

    trust_stand_ins()
    run()
