"""A run's episodes as an MCP server, for a player that must not see the process that judges it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from unsatz_jax.data.files import needing
from unsatz_jax.episodes.episode import Episode
from unsatz_jax.episodes.run import Run
from unsatz_jax.errors import UnsatzError

with needing("agents", "serve"):
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

_INSTRUCTIONS = (
    "Find a hidden scientific law. Call read_card first, then experiment, try drafts with fit_draft, and submit once. "
    "The tools' arguments are the fields of the actions that the card describes."
)


def build_server(run: Run) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("unsatz", instructions=_INSTRUCTIONS, log_level="WARNING")
    waiting = [episode for _, episode in run.unfinished()][::-1]
    lock = threading.Lock()  # the SDK runs each call in a thread

    @contextmanager
    def current() -> Iterator[Episode]:
        with lock:
            if not waiting or waiting[-1].done:
                raise ToolError("the episode is over." + " Call read_card for the next." * (len(waiting) > 1))
            yield waiting[-1]

    def act(kind: str, hypotheses: Any, block: dict[str, Any]) -> dict[str, Any]:
        action = {"kind": kind, kind: {key: value for key, value in block.items() if value is not None}}
        with current() as episode:
            step = episode.step(action | ({} if hypotheses is None else {"portfolio": {"hypotheses": hypotheses}}))
            return step.reply | {"done": step.done, "episodes_left": len(waiting) - step.done}

    @server.tool()
    def read_card() -> dict[str, Any]:
        """The task: its controls, readouts, rules and answer formats, with your turns so far.

        After an episode has ended, this begins the next, if there is one.
        """
        with lock:
            if waiting and waiting[-1].done:
                waiting.pop()
        with current() as episode:
            return episode.briefing | episode.allowance | {"history": episode.history}

    @server.tool()
    def experiment(
        controls: dict[str, Any],
        times: list[Any] | None = None,
        readouts: list[str] | None = None,
        intent: str | None = None,
        apparatus: str | None = None,
        hypotheses: list[dict[str, Any]] | None = None,
        forecasts: dict[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Run one experiment, with a value for every control. A dynamical system also needs its sampling `times`.

        `hypotheses` is the portfolio: a list of {hypothesis_id, statement, confidence}.
        """
        block = {"controls": controls, "times": times, "readouts": readouts, "intent": intent}
        return act("experiment", hypotheses, block | {"apparatus": apparatus, "forecasts": forecasts})

    @server.tool()
    def fit_draft(program: str) -> dict[str, Any]:
        """Fit a draft's `param`s to your observations, and see its residuals. This uses no budget."""
        with current() as episode:
            try:
                return episode.fit(program)
            except UnsatzError as error:
                raise ToolError(str(error)) from None

    @server.tool()
    def submit(
        answer: str | dict[str, Any],
        explanation: str | None = None,
        scope_conditions: list[str] | None = None,
        hypotheses: list[dict[str, Any]] | None = None,
        hypothesis_id: str | None = None,
    ) -> dict[str, Any]:
        """End the episode with program text or a JSON tree. Any `param`s are fitted to your observations."""
        block = {"parameters": answer, "explanation": explanation, "scope_conditions": scope_conditions}
        return act("final", hypotheses, block | {"hypothesis_id": hypothesis_id})

    return server
