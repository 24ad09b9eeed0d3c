"""The conversation with the agent, kept so that an interrupted exam can go on."""

import json
from collections.abc import Iterator
from pathlib import Path

from inspect_ai.agent import AgentState
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageSystem, ChatMessageTool, ChatMessageUser
from inspect_ai.tool import ToolCallError
from pydantic import TypeAdapter

from unsatz_jax.data.files import decoding, read_text, write_text
from unsatz_jax.episodes.exam.record import PhaseName, Turn

_MESSAGES = TypeAdapter(list[ChatMessage])
_LONGEST_TURN = 8000


class Dialogue:
    def __init__(self, path: Path, goal: str) -> None:
        self._path, self.resumed = path, path.is_file()
        with decoding(path, "agents"):
            before = _MESSAGES.validate_python(json.loads(read_text(path))) if self.resumed else []
        self.state = AgentState(messages=before or [ChatMessageSystem(content=goal)])
        self._saved = {message.id for message in before}

    def tell(self, text: str) -> None:
        self.state.messages.append(ChatMessageUser(content=text))

    @property
    def awaits_reply(self) -> bool:
        return self.state.messages[-1].role != "assistant"

    def close_calls(self) -> None:
        """Providers refuse a conversation in which a call has no result."""
        last = self.state.messages[-1]
        for call in (last.tool_calls or []) if isinstance(last, ChatMessageAssistant) else []:
            error = ToolCallError("timeout", "It was stopped before it returned.")
            self.state.messages.append(
                ChatMessageTool(content="", tool_call_id=call.id, function=call.function, error=error)
            )

    def save(self, seconds: float, phase: PhaseName) -> list[Turn]:
        """Returns the messages that are new."""
        messages = [message.model_dump(exclude_none=True) for message in self.state.messages]
        write_text(self._path, json.dumps(messages, default=str))
        new = [message for message in self.state.messages if message.id not in self._saved]
        self._saved |= {message.id for message in new}
        return [_turn(message, seconds, phase) for message in new]


def _parts(message: ChatMessage) -> Iterator[str]:
    yield message.text
    if isinstance(message, ChatMessageAssistant):
        for call in message.tool_calls or []:
            yield "\n".join([f"[{call.function}]", *map(str, call.arguments.values())])
    if isinstance(message, ChatMessageTool) and message.error:
        yield f"error: {message.error.message}"


def _turn(message: ChatMessage, seconds: float, phase: PhaseName) -> Turn:
    text = "\n".join(filter(None, _parts(message))).encode(errors="replace").decode()
    if len(text) > _LONGEST_TURN:
        text = f"{text[:_LONGEST_TURN]}\n[and {len(text) - _LONGEST_TURN:,} more characters]"
    if message.role == "assistant":
        return Turn(seconds, phase, "agent", text)
    return Turn(seconds, phase, "tool" if message.role == "tool" else "examiner", text)
