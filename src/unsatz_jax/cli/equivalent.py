"""`unsatz equivalent`"""

from pathlib import Path
from typing import Annotated

import typer

from unsatz_jax.cli.common import AsJson, print_json
lazy from unsatz_jax.analysis.equivalent import equivalent as compare


def equivalent(
    first: Annotated[Path, typer.Argument(metavar="A", help="A .uz file, or a .json file that holds a tree.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    seconds: Annotated[float, typer.Option(metavar="S", help="Answer within this time.")] = 2.0,
    tolerance: Annotated[float, typer.Option(metavar="R", help="How far constants of one form may differ.")] = 0.05,
    as_json: AsJson = False,
) -> None:
    """Say whether two programs are equivalent over their declared ranges."""
    result = compare(first, second, seconds=seconds, tolerance=tolerance)
    if as_json:
        print_json(result.to_dict())
    else:
        print(result)
