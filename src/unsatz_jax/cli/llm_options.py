"""The options of every command that calls a language model."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from unsatz_jax.cli.common import pairs
from unsatz_jax.data.llm import Access

MODEL = "PROVIDER/NAME"

ModelArgs = Annotated[
    list[str] | None, typer.Option("--model-arg", "-M", metavar="NAME=VALUE", help="For the model's provider.")
]
Config = Annotated[
    list[str] | None, typer.Option("--generate", "-G", metavar="NAME=VALUE", help="Such as temperature or max_tokens.")
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The provider's address, if not its usual one.")]
TokenLimit = Annotated[int | None, typer.Option(metavar="N", min=1, help="For each episode or exam.")]
CostLimit = Annotated[float | None, typer.Option(metavar="DOLLARS", min=0, help="Likewise. Needs --prices.")]
Prices = Annotated[Path | None, typer.Option(metavar="F.yaml", help="Inspect's table of costs per million tokens.")]
Connections = Annotated[int | None, typer.Option("--max-connections", metavar="N", min=1, help="Requests at once.")]
Retries = Annotated[int, typer.Option("--max-retries", metavar="N", min=0, help="Before a failure is an outage.")]


def _typed(values: list[str] | None, option: str) -> dict[str, Any]:
    found: dict[str, Any] = pairs(values, option)
    for name, text in found.items():
        with suppress(ValueError):
            found[name] = json.loads(text)
    return found


def access(model: str, args: list[str] | None, config: list[str] | None, **terms: Any) -> Access:
    """`terms` are the other fields of `Access`."""
    return Access(model, _typed(args, "--model-arg"), config=_typed(config, "--generate"), **terms)
