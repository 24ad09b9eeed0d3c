"""An episode as a conversation: Inspect's agent loop takes the model's turns, and the episode answers each."""

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from anyio import to_thread
from inspect_ai.agent import AgentState, react
from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript as sample_log
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageSystem, ChatMessageUser, ModelOutput
from inspect_ai.util import apply_limits, cost_limit, sample_limits, token_limit

from unsatz_jax.data.llm import Usage, json_in
from unsatz_jax.episodes.actions import MAX_ACTION_BYTES
from unsatz_jax.episodes.records import recorded
from unsatz_jax.episodes.transcript import Transcript

_SYSTEM = (
    "You are a scientist in an unfamiliar world. The next message is your briefing, in JSON. End each of your replies "
    "with exactly one action, as the JSON object that the briefing describes. The laboratory answers each action."
)
_engine = threading.Lock()  # the equivalence checker sets a global precision


async def in_turn[Value](work: Callable[[], Value]) -> Value:
    """Slow work, such as a fit, one piece at a time, while other episodes go on talking."""

    def alone() -> Value:
        with _engine:
            return work()

    return await to_thread.run_sync(alone)


def _told(value: dict[str, Any]) -> ChatMessageUser:
    return ChatMessageUser(content=json.dumps(value, ensure_ascii=False))


class Conversation:
    """It goes on from the transcript's turns. `waiting` tells whether an error came while the model had the turn."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript, self.waiting = transcript, False
        self._episode, earlier = transcript.resume(), recorded(transcript)
        self._spent, self._counted = earlier.usage or Usage(), ""
        messages: list[ChatMessage] = [ChatMessageSystem(content=_SYSTEM), _told(self._episode.briefing)]
        for turn in earlier.turns:
            said = turn.get("said", json.dumps(turn["action"]))
            messages += [ChatMessageAssistant(content=said), _told(turn["reply"])]
        self.state = AgentState(messages=messages)

    async def play(self) -> None:
        """Until the episode ends, or the model can say no more. Limits count what earlier attempts used."""
        if self.transcript.recorded_result():
            return
        limits, spent = sample_limits(), self._spent
        tokens, cost = limits.token.limit, limits.cost.limit
        left = [token_limit(max(int(tokens) - spent.tokens, 1) if tokens else None)]
        self.waiting = True
        try:
            with apply_limits([*left, cost_limit(cost and max(cost - (spent.cost or 0.0), 1e-12))]):
                await react(prompt=None, submit=False, on_continue=self._answer)(self.state)
        finally:
            # A reply that passes a limit is paid for, though it never arrives.
            if last := next((e for e in reversed(sample_log().events) if isinstance(e, ModelEvent)), None):
                self._count(last.output)
        self.waiting, full = False, self.state.output.stop_reason == "model_length"
        self.give_up("the model's context window is full" if full else "the model refused three times in a row")

    def give_up(self, reason: str) -> None:
        """End the episode, if it is still open, as the player's failure."""
        if not self.transcript.recorded_result():
            self.transcript.append("result", replace(self._episode.result(), message=reason).to_dict())

    def _count(self, output: ModelOutput) -> None:
        if output.usage and output.choices and output.message.id != self._counted:
            self._counted = output.message.id or ""
            self.transcript.append("usage", Usage.of(output.usage).to_dict())

    async def _answer(self, state: AgentState) -> AgentState | bool:
        self.waiting, said = False, state.output.completion
        self._count(state.output)
        self.transcript.follow(self._episode, equivalence=True, notes={"said": said[:MAX_ACTION_BYTES]})
        step = await in_turn(lambda: self._episode.step(json_in(said, "kind")))
        state.messages.append(_told(step.reply))
        self.waiting = not step.done
        return not step.done and state
