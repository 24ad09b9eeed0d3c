"""`unsatz worlds`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.curate import curate
from unsatz_jax.cli.display import print_blocks, print_table, progress_bar, say
lazy from unsatz_jax.engine.cores import core_count
lazy from unsatz_jax.worlds.card_summary import public_blocks
lazy from unsatz_jax.worlds.catalog import card_text, choices, one_choice
lazy from unsatz_jax.worlds.catalog import check as check_cards
lazy from unsatz_jax.worlds.generated_folder import generate_into

app = typer.Typer(help="List, check, generate and curate the discovery game's worlds.", no_args_is_help=True)

WORLD = "A family, a collection, a card or a folder of cards; add :original or :counterfactual for one twin."
Worlds = Annotated[list[str] | None, typer.Argument(metavar="[WORLD]...", help=f"{WORLD} Default: all shipped.")]
PrivateSeed = Annotated[int | None, typer.Option(metavar="S", help="Default: a private one, drawn at random.")]


@app.command("list")
def list_(worlds: Worlds = None, as_json: AsJson = False) -> None:
    """List worlds."""
    rows = [world.describe() for choice in choices(worlds or "all", checked=False) for world in choice]
    if as_json:
        print_json(rows)
    else:
        columns = ["name", "collection", "kind", "title"]
        print_table([columns, *([row[column] for column in columns] for row in rows)])


@app.command()
def check(worlds: Worlds = None, as_json: AsJson = False) -> None:
    """Check cards: schema, units, finiteness, separation of the twins, and leaks into the public text."""
    use_compilation_cache(gpu=False)
    checks = check_cards(worlds or "all")
    if as_json:
        print_json([{"card": found.card, "status": found.status, "problems": found.problems} for found in checks])
    for found in () if as_json else checks:
        say("\n  ".join([f"{found.card}: {found.status}", *found.problems]))
    if any(found.problems for found in checks):
        raise typer.Exit(2)


@app.command()
def show(
    world: Annotated[str, typer.Argument(metavar="WORLD", help="A family or a card.")],
    reveal: Annotated[bool, typer.Option("--reveal", help="Add the hidden laws and their mutations.")] = False,
    card: Annotated[bool, typer.Option("--card", help="Print the whole card as TOML, to start your own from.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a player sees of a world."""
    worlds = one_choice(world, checked=False)
    whole, laws = worlds[0].card, {each.twin: str(each.law) for each in worlds if reveal}
    if card:
        print(card_text(whole), end="")
    elif as_json:
        hidden = {"laws": laws, "hidden": whole.hidden.model_dump()} if reveal else {}
        print_json({"name": whole.name, "collection": whole.collection, **whole.public.model_dump(), **hidden})
    else:
        print_blocks(public_blocks(whole.public.model_dump()))
        notes = [*(f"{m.kind}: {m.rationale}" for m in whole.hidden.mutations), whole.hidden.credit]
        for text in [*(f"# The {twin} law\n{law}" for twin, law in laws.items()), "\n".join(notes)] if reveal else ():
            say(f"\n{text.strip()}")


@app.command()
def generate(
    count: Annotated[int, typer.Argument(metavar="COUNT", help="How many families to make.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for their cards.")],
    bases: Annotated[
        list[str] | None, typer.Option("--from", metavar="WORLD", help="What to mutate. Default: all shipped.")
    ] = None,
    seed: PrivateSeed = None,
) -> None:
    """Make fresh worlds, whose counterfactual laws no one has seen. After an interruption, it goes on."""
    use_compilation_cache(gpu=False)

    with progress_bar("Generating", least=50) as progress:
        generate_into(out, count, bases or "all", seed=seed, processes=core_count(), progress=progress)
    print(f"wrote {count:,} card(s) to {out}. Their fresh worlds are {out}:counterfactual", file=sys.stderr)


app.command()(curate)
