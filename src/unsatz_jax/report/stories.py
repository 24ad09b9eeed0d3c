"""An episode or an exam as plain text for the page's reader: headed blocks of labelled lines."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes.exam.record import PARTS, Exam, Score
from unsatz_jax.episodes.judgement import FAILURES, RUBRIC, Judgement
from unsatz_jax.episodes.records import Recorded
from unsatz_jax.worlds.card import Control, Public

LONGEST_TEXT = 20_000
_DEEPEST = 4  # below which a value is shown as JSON
_ANSWERS = ("parameters", "program")

Line = tuple[str, str]
Block = tuple[str, list[Line]]  # a heading and its lines


def packed(story: list[Block]) -> bytes:
    def cut(text: str) -> str:
        rest = len(text) - LONGEST_TEXT
        return text if rest <= 0 else f"{text[:LONGEST_TEXT]}\n[{rest:,} more characters are in the saved run]"

    blocks = [(heading, [(label[:80], cut(text)) for label, text in lines if text]) for heading, lines in story]
    return zlib.compress(json.dumps(blocks, separators=(",", ":")).encode())


def _text(value: Any, depth: int = 0) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict | list):
        if depth == _DEEPEST:
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, list):
            return f"[{', '.join(_text(item, depth + 1) for item in value)}]"
        inner = ", ".join(f"{key} = {_text(item, depth + 1)}" for key, item in value.items())
        return f"({inner})" if depth else inner
    return "" if value is None else str(value)


def _lines(fields: dict[str, Any], *without: str) -> list[Line]:
    return [(key.replace("_", " "), _text(v)) for key, v in fields.items() if key not in without and v != []]


def _action(action: Any) -> Iterator[Line]:
    """Whatever was sent is shown, however far it is from a legal action."""
    if not isinstance(action, dict):
        yield "sent", _text(action)
        return
    for key, block in action.items():
        if key == "portfolio" and isinstance(block, dict) and isinstance(held := block.get("hypotheses"), list):
            for one in held:
                if isinstance(one, dict) and one.keys() == {"hypothesis_id", "confidence", "statement"}:
                    name, confidence = _text(one["hypothesis_id"]), _text(one["confidence"])
                    yield f"hypothesis {name}", f"({confidence}) {_text(one['statement'])}"
                else:
                    yield "hypothesis", _text(one)
        elif key in ("experiment", "final") and isinstance(block, dict):
            yield from (("answer", _text(block[name], _DEEPEST)) for name in _ANSWERS if name in block)
            yield from _lines(block, *_ANSWERS)
        elif key != "kind":
            yield key, _text(block)


def _readings(reply: dict[str, Any]) -> list[Line]:
    measured, units = reply.get("measurements"), reply.get("units")
    if not (isinstance(measured, dict) and isinstance(units, dict)):
        return []
    return [(f"→ {name}", f"{_text(value)} {_unit(units.get(name))}") for name, value in measured.items()]


def _unit(unit: Any) -> str:
    return "" if unit == "1" else _text(unit)


def _turn(number: int, turn: dict[str, Any]) -> Block:
    action, reply = turn["action"], turn["reply"]
    kind = action.get("kind") if isinstance(action, dict) else None
    heading = f"Turn {number}: {kind if kind in ('experiment', 'final') else 'unreadable'}"
    lines = [("said", _text(turn.get("said"))), *_action(action)]
    # The arrow marks the oracle's lines, so a player must not be able to write it.
    lines = [(label.lstrip("→"), text) for label, text in lines] + _readings(reply)
    lines += [("→ message", _text(reply.get("message"))), ("→ fitted", _text(reply.get("params")))]
    return heading + f" · {_text(reply.get('status'))}", lines


def _judged(judgement: Judgement) -> Block:
    lines = []
    for when, marks in (("before", judgement.before), ("after", judgement.after)):
        for item in RUBRIC:
            mark = getattr(marks, item)
            score = "nothing to assess" if mark.score is None else _text(mark.score)
            lines.append((f"{item.replace('_', ' ')}, {when}", _cited(score, mark.reason, mark.quotation)))
    lines += [(f.label, _cited(FAILURES[f.label], f.reason, f.quotation)) for f in judgement.failures]
    return f"Explanation, model-labelled by {judgement.labelled_by}", lines


def _cited(verdict: str, reason: str, quotation: str) -> str:
    return "\n".join(filter(None, [verdict, reason, quotation and f"“{quotation}”"]))


def _used(usage: Usage | None) -> list[Line]:
    if usage is None:
        return []
    cost = "unknown" if usage.cost is None else f"${usage.cost:.4f}"
    return [("tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"), ("cost", cost)]


def episode_story(record: Recorded, given: list[dict[str, Any]]) -> list[Block]:
    """`given` are the observations of a fixed design."""
    result = record.result
    scores = {"PS": result.ps, "largest error": result.largest_error, "extrapolation PS": result.extrapolation_ps}
    scores |= {"strict success": result.strict_success, "same form": result.same_form}
    lines = [("message", result.message), *_lines(scores), ("answer", result.answer or "")]
    lines += [("failure labels", "\n".join(f"{label}: {FAILURES[label]}" for label in record.failure_labels))]
    story = [("Result", [*lines, *_used(record.usage), ("transcript", record.path.name)])]
    story += [(f"Given {i}", [("controls", _text(o["controls"])), *_readings(o)]) for i, o in enumerate(given, 1)]
    if result.protocol == "fixed" and not given:
        story.append(("Given", [("runs", f"{result.observations}, which the transcript does not hold")]))
    story += [_turn(number, turn) for number, turn in enumerate(record.turns, 1)]
    return [*story, _judged(record.judgement)] if record.judgement else story


def card_story(public: Public) -> list[Block]:
    def domain(control: Control) -> str:
        return _text(control.allowed_values) or f"{_text(control.minimum)} to {_text(control.maximum)}"

    lines = [("background", public.background), ("apparatus", public.apparatus_description)]
    lines += [("conditions", public.conditions)]
    lines += [(c.name, f"{c.description}: {domain(c)} {_unit(c.unit)}") for c in public.controls]
    lines += [(f"→ {r.name}", f"{r.description} {_unit(r.unit) and f'({r.unit})'}") for r in public.readouts]
    return [(f"Task: {public.title}", lines)]


def clock(seconds: float) -> str:
    return f"{seconds // 3600:.0f}:{seconds % 3600 // 60:02.0f}:{seconds % 60 // 1:02.0f}"


def _score(score: Score | None) -> str:
    if score is None:
        return "not graded"
    parts = {name: getattr(score, name) for name in PARTS}
    numbers = ", ".join(f"{name} {value:.3f}" for name, value in parts.items() if value is not None)
    return "\n".join(filter(None, [numbers or score.status, score.message, *score.flags]))


def exam_story(exam: Exam) -> list[Block]:
    """The result, then the messages, tries and checkpoints in the order of their times."""
    lines = [("message", exam.message), ("eligible time", clock(exam.seconds)), *_used(exam.usage)]
    lines += [(name, _score(one.score)) for name, one in (("final", exam.final), ("best", exam.best)) if one]
    lines += [("nudged at", ", ".join(map(clock, exam.nudges))), ("mutations", "\n".join(exam.mutations))]
    events: list[tuple[float, str, Line]]
    events = [(turn.seconds, f"phase {turn.phase}", (turn.role, turn.text)) for turn in exam.turns]
    for phase in exam.phases:
        for number, one in enumerate(phase.tries, 1):
            outcome = _cited("passed" if one.passed else "failed", one.message, "")
            events.append((one.seconds, f"phase {phase.name}", (f"try {number}", outcome)))
    events += [(c.seconds, f"checkpoint {c.number}", ("graded afterwards", _score(c.score))) for c in exam.checkpoints]
    events.sort(key=lambda event: event[0])
    return [("Result", lines), *((f"{clock(seconds)} · {what}", [line]) for seconds, what, line in events)]
