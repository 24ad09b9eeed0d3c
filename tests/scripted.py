"""Scripted language models, which answer through Inspect AI."""

import json

from inspect_ai.model import ModelOutput, ModelUsage, get_model


def scripted(reply, name="model", calls=None):
    """`reply` takes the texts of the messages so far, and gives text, JSON or an output. Each call uses 110 tokens."""

    def answer(messages, *_):
        texts = [message.text for message in messages]
        if calls is not None:
            calls.append(texts)
        found = reply(texts)
        if not isinstance(found, ModelOutput):
            found = ModelOutput.from_content(name, found if isinstance(found, str) else json.dumps(found))
        found.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return found

    return get_model(f"mockllm/{name}", custom_outputs=answer)
