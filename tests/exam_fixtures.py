"""Scripted candidates for the ENSO exam."""

import inspect
import shlex

import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from unsatz_jax.enso.sandbox import Isolation
from unsatz_jax.errors import DataError


def _isolates():
    try:
        return bool(Isolation().checked("twin"))
    except DataError:
        return False


needs_isolation = pytest.mark.skipif(not _isolates(), reason="bubblewrap cannot isolate here")

SCRIPT = "import sys, enso_kit\nprint('spread', enso_kit.simulate(enso_kit.load_model(sys.argv[1]), 24).std())\n"


def call(tool, **arguments):
    return ModelOutput.for_tool_call("mockllm/model", tool, arguments)


def run(command):
    return call("bash", command=command)


def put(path, text):
    return run(f"printf %s {shlex.quote(text)} > {path}")


def hand_in():
    return call("hand_in")


def through_phase_b():
    return [put("/exam/diagnostics/spread.py", SCRIPT), hand_in()]


def candidate(*steps):
    """A step is a reply, an error to raise, or a function of the messages that gives one. After them it only talks."""
    waiting = iter(steps)

    async def reply(messages, tools, choice, config):
        answered = {message.tool_call_id for message in messages if message.role == "tool"}
        assert all(one.id in answered for message in messages for one in getattr(message, "tool_calls", None) or ())
        step = next(waiting, "I am done.")
        step = step(messages) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, BaseException):
            raise step
        output = ModelOutput.from_content("mockllm/model", step) if isinstance(step, str) else step
        output.usage = ModelUsage(input_tokens=90, output_tokens=10, total_tokens=100)
        return output

    return get_model("mockllm/model", custom_outputs=reply, memoize=False)


def said(exam, role):
    return [turn.text for turn in exam.turns if turn.role == role]
