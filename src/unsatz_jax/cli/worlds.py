"""`unsatz worlds`"""

from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, print_json, use_compilation_cache
from unsatz_jax.cli.display import print_table, printable

app = typer.Typer(help="List, check and generate the discovery game's worlds.", no_args_is_help=True)

WORLD = "A family, a collection, a card or a folder of cards; add :original or :counterfactual for one twin."
Worlds = Annotated[list[str] | None, typer.Argument(metavar="[WORLD]...", help=f"{WORLD} Default: all shipped.")]


@app.command("list")
def list_(worlds: Worlds = None, as_json: AsJson = False) -> None:
    """List worlds."""
    from unsatz_jax.worlds.catalog import choices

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
    from unsatz_jax.worlds.catalog import check

    checks = check(worlds or "all")
    if as_json:
        print_json([{"card": found.card, "status": found.status, "problems": found.problems} for found in checks])
    for found in () if as_json else checks:
        print(printable(f"{found.card}: {found.status}"))
        for line in "\n".join(found.problems).splitlines():
            print(printable(f"  {line}"))
    if any(found.problems for found in checks):
        raise typer.Exit(2)
