"""Language models, by way of Inspect AI: how one is reached, what it used, and the JSON in its replies."""

import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
lazy import asyncio

lazy import inspect_ai
lazy import yaml
lazy from anyio.from_thread import start_blocking_portal
lazy from inspect_ai import Task
lazy from inspect_ai.log import EvalLog
lazy from inspect_ai.model import (
    ChatMessage,
    ChatMessageSystem,
    ChatMessageUser,
    Model,
    ModelCost,
    ModelInfo,
    ModelUsage,
    get_model,
    get_model_info,
    set_model_info,
)
lazy from inspect_ai.util._display import init_display_type

from unsatz_jax.data.files import PathLike, needing, read_text, reporting
from unsatz_jax.errors import DataError, UnsatzError

type _NameOrModel = str | Model  # a dataclass evaluates its fields' types, which would import Inspect
type ModelLike = _NameOrModel | Access

_OBJECT_START = re.compile(r'\{\s*"')
_MOST_STARTS, _LONGEST_CAUSE = 100, 500
_SECRET_NAME, _SHORTEST_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE), 8
# Settings of the connection. Headers may hold a key, and a name is published.
_UNNAMED = ("extra_headers", "timeout", "attempt_timeout")


@dataclass(frozen=True)
class Usage:
    """`cost` is in dollars, and None unless the price of every token is known."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0

    @staticmethod
    def of(usage: ModelUsage | None) -> Usage:
        if usage is None:
            return Usage(cost=None)
        cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
        return Usage(usage.input_tokens + cached, usage.output_tokens, usage.total_cost)

    @staticmethod
    def in_log(log: EvalLog) -> Usage:
        return sum(map(Usage.of, log.stats.model_usage.values()), Usage())

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, cost)

    def __str__(self) -> str:
        price = "" if self.cost is None else f", for ${self.cost:,.2f}"
        return f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out{price}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Access:
    """A model, as PROVIDER/NAME or as Inspect's object, and the terms of its use. Limits are for each sample."""

    model: _NameOrModel
    args: Mapping[str, Any] = field(default_factory=dict)  # for the provider
    base_url: str | None = None
    token_limit: int | None = None
    cost_limit: float | None = None
    prices: PathLike | None = None  # Inspect's table of the models' costs
    max_connections: int | None = None
    max_retries: int = 8  # Inspect would try for ever
    config: Mapping[str, Any] = field(default_factory=dict)  # fields of Inspect's GenerateConfig

    @staticmethod
    def of(model: ModelLike) -> Access:
        return model if isinstance(model, Access) else Access(model)

    @property
    def name(self) -> str:
        return str(self.model)

    @property
    def label(self) -> str:
        """The name with the settings that change its replies, so that results under others are kept apart."""
        settings = ", ".join(f"{name}={value}" for name, value in sorted(self.config.items()) if name not in _UNNAMED)
        return self.name + f" ({settings})" * bool(settings)

    def opened(self) -> Model:
        """The model. A wrong name, a missing key or a missing client library is a `DataError`."""
        with needing("agents", "a language model"):
            from dotenv import find_dotenv, load_dotenv
            from inspect_ai.model import GenerateConfig, get_model
            from rich.text import Text

        load_dotenv(find_dotenv(usecwd=True))  # as `inspect eval` does, but only once a model is open
        try:
            config = GenerateConfig(max_connections=self.max_connections, max_retries=self.max_retries, **self.config)
            return get_model(self.model, config=config, base_url=self.base_url, memoize=False, **self.args)
        except Exception as error:  # each provider has errors of its own
            raise DataError(f"cannot use {self.name}: {Text.from_markup(str(error)).plain.strip()}") from None

    def ready(self) -> Access:
        """With its model open, so that a wrong name is found before anything is written or paid for."""
        return replace(self, model=self.opened())

    def evaluate(self, task: Task, logs: PathLike, **options: Any) -> EvalLog:
        """Run a task, in which one sample's error does not stop the others. Only the owner may read the logs."""
        model = self.opened()
        with reporting("write", logs):
            Path(logs).mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.prices:
            _set_prices(self.prices)
        quiet: dict[str, Any] = {"log_level": "error", "fail_on_error": False, "ctl_server": False}
        limits: dict[str, Any] = {"token_limit": self.token_limit, "cost_limit": self.cost_limit}
        root = logging.getLogger()
        level, handlers = root.level, root.handlers[:]
        try:
            found = _evaluated(task, model=model, log_dir=str(logs), **(quiet | limits | options))
        except UnsatzError:
            raise
        except Exception as error:  # Inspect refuses its options with several kinds of error
            raise DataError(f"Inspect cannot run {self.name}: {error}") from None
        finally:  # Inspect takes over the root logger, which would silence all later warnings
            root.setLevel(level)
            root.handlers = handlers
        if not found or found[0].status == "cancelled":
            raise KeyboardInterrupt
        if found[0].error:
            raise DataError(f"Inspect stopped, while logging to {logs}: {found[0].error.message}")
        return found[0]


def _evaluated(task: Task, **options: Any) -> list[EvalLog]:
    looping = False
    with suppress(RuntimeError):
        looping = asyncio.get_running_loop().is_running()
    if not looping:
        return inspect_ai.eval(task, display="none", **options)
    # A notebook's thread has a loop already. An interruption of this thread cancels the other's work.
    init_display_type("none")
    with start_blocking_portal() as portal:
        return portal.call(partial(inspect_ai.eval_async, task, **options))


def _set_prices(path: PathLike) -> None:
    """Inspect's own reader refuses a model that it has never heard of, such as a new or a local one."""
    try:
        table = {name: ModelCost(**cost) for name, cost in yaml.safe_load(read_text(path)).items()}
    except yaml.YAMLError, AttributeError, TypeError, ValueError:
        example = "{input: 3, output: 15, input_cache_write: 3.75, input_cache_read: 0.3}"
        raise DataError(f"{path} needs a line for each model, in dollars a million: PROVIDER/NAME: {example}") from None
    for name, cost in table.items():
        set_model_info(str(name), (get_model_info(str(name)) or ModelInfo()).model_copy(update={"cost": cost}))


def cause_of(error: BaseException) -> str:
    """A provider's own error, in short. Inspect wraps it in others, which quote the whole request."""
    if error.__cause__ and type(error).__module__.partition(".")[0] in ("inspect_ai", "tenacity"):
        return cause_of(error.__cause__)
    return _without_keys(f"{type(error).__name__}: {error}")[:_LONGEST_CAUSE].encode(errors="replace").decode()


def _without_keys(text: str) -> str:
    """Some providers quote the key that they refuse, and causes end up in transcripts and reports."""
    keys = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    for key in sorted([*keys, get_model().api.api_key or ""], key=len, reverse=True):
        text = text.replace(key, "[key]") if len(key) >= _SHORTEST_SECRET else text
    return text


def json_in(reply: str, key: str | None = None) -> str:
    """The text of the last whole JSON object in a reply, if possible one with this key; or else the reply itself."""
    found, position = list[tuple[bool, str]](), 0
    for _ in range(_MOST_STARTS):
        if not (start := _OBJECT_START.search(reply, position)):
            break
        try:
            value, position = json.JSONDecoder().raw_decode(reply, start.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, start.end())
            found.append((f'"{key}"' in reply[start.start() : position], reply[start.start() :]))
        except ValueError, RecursionError:
            break
        else:
            found.append((key in value, reply[start.start() : position]))
    return max(reversed(found), key=lambda pair: pair[0], default=(False, reply))[1]


async def ask[Answer](model: Model, system: str, prompt: str, read: Callable[[str], Answer], tries: int) -> Answer:
    """What `read` makes of the JSON in a reply. If it raises a `DataError`, the model is told why and tries again.

    The last such error is raised. Any other error is the provider's.
    """
    messages: list[ChatMessage] = [ChatMessageSystem(content=system), ChatMessageUser(content=prompt)]
    while True:
        output = await model.generate(messages)
        try:
            return read(json_in(output.completion))
        except DataError as error:
            if not (tries := tries - 1):
                raise
            again = f"That reply cannot be used: {error}\nSend the whole JSON object again."
            messages += [output.message, ChatMessageUser(content=again)]
