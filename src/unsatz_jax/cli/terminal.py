"""An episode for a person: short commands in, tables out."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

from unsatz_jax.cli.display import print_blocks, print_table, say
from unsatz_jax.episodes.answers import read_answer
from unsatz_jax.episodes.episode import Episode
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.worlds.card_summary import public_blocks
from unsatz_jax.worlds.oracle import Rejection, checked_setup

_EXPERIMENT = "  {}\n                    run an experiment; a control that you leave out keeps its last value"
_RUNS = "                    times=1,2,5 chooses the samples; NAME=0:1,5:2 changes a control from 1 to 2 at t = 5"
_FIT = "  fit PROGRAM       try a draft, as in: fit param a; {}"
_SUBMIT = "  submit PROGRAM    answer, and end the episode"
_OTHERS = "  {...}             any action as JSON, on one line\n  data, card, help, quit"


def _show_card(card: dict[str, Any]) -> None:
    print_blocks(public_blocks(card))
    for i, branch in enumerate(card.get("branches", ())):
        say(f"\nCandidate {i}:\n{branch['program']}")
    budget = "no limit" if card["budget"] is None else card["budget"]
    say("\nRules: {rules}, {setting}, {protocol}. ".format(**card) + f"Experiments: {budget}.")
    if card["rules"] == "paper":
        say(f"{card['instructions']} The apparatus is {card['apparatus_name']}.")
    for condition in card.get("suggested_conditions", ()):
        say(f"Suggested: {json.dumps(condition)}")


def _show_help(card: dict[str, Any]) -> None:
    example = " ".join(f"{c['name']}={(c['allowed_values'] or [c['maximum']])[0]}" for c in card["controls"])
    control = next(c["name"] for c in card["controls"] if not isinstance((c["allowed_values"] or [0])[0], str))
    short = card["rules"] != "paper"  # the short commands have no portfolio
    lines = [_EXPERIMENT.format(example), _RUNS * bool(card["time"])] * (short and card["protocol"] == "adaptive")
    draft = "; ".join(f"{readout['name']} = a*{control}" for readout in card["readouts"])
    lines += [_FIT.format(draft), _SUBMIT * short, _OTHERS, card["answers"]["text"]]
    say("\n".join(filter(None, lines)))


def _show_data(observations: list[dict[str, Any]]) -> None:
    def cells(values: Any) -> list[str]:
        return [f"{value:.7g}" if isinstance(value, float) else str(value) for value in values]

    rows: list[list[str]] = []
    for seen in observations:
        controls, measured = seen["controls"], seen["measurements"]
        if "times" in seen:
            say(" ".join(f"{name}={text}" for name, text in zip(controls, cells(controls.values()), strict=True)))
            print_table([["t", *measured], *map(cells, zip(seen["times"], *measured.values(), strict=True))])
        else:
            names = list(dict.fromkeys(name for each in observations for name in each["measurements"]))
            rows = rows or [[*controls, *names]]
            rows.append(cells([*controls.values(), *(measured.get(name, "") for name in names)]))
    print_table(rows)


def _experiment(line: str, episode: Episode) -> dict[str, Any]:
    """A slip of the keyboard is refused here, where it costs nothing."""
    public, last = episode.world.card.public, (episode.observations or [{}])[-1]
    texts = {control.name: control.allowed_values for control in public.controls if not control.numeric}
    controls = {name: values[0] for name, values in texts.items() if values and len(values) == 1}
    controls |= last.get("controls", {})
    times = last.get("times")
    if time := public.time:
        times = times or [round(time.duration * (i + 1) / time.max_samples, 12) for i in range(time.max_samples)]
    before, *parts = re.split(r"[\s,;]*(\w+)\s*=\s*", line)
    if before or not parts:
        raise DataError("that is no command. Type help to see them.")
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        if parts[::2].count(name) > 1:
            raise DataError(f"{name} is given twice")
        if name == "times" and public.time:
            try:
                times = list(map(float, text.split(",")))
            except ValueError:
                raise DataError(f"times takes numbers between commas, not {text!r}") from None
            continue
        try:
            value: Any = text if name in texts else [[float(x) for x in item.split(":")] for item in text.split(",")]
        except ValueError:
            raise DataError(f"{name} takes a number, not {text!r}") from None
        controls[name] = value[0][0] if name not in texts and len(value) == len(value[0]) == 1 else value
    checked_setup(public, controls, times)
    return {"kind": "experiment", "experiment": {"controls": controls, "times": times}}


def _show_fit(report: dict[str, Any]) -> None:
    def number(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.6g}"

    print_table(
        [[name, number(value), f"± {number(report['stderr'][name])}"] for name, value in report["params"].items()]
    )
    for name, rmse in report["rmse"].items():
        say(f"{name}: root mean square residual {number(rmse)}")


def _obey(line: str, episode: Episode) -> None:
    word, _, rest = line.partition(" ")
    if line == "data":
        return _show_data(episode.observations)
    if line in ("card", "help"):
        return (_show_card if line == "card" else _show_help)(episode.briefing)
    if word == "fit":
        return _show_fit(episode.fit(rest))
    action: Any = line
    if not line.startswith("{"):
        if episode.terms.paper:
            raise DataError("the paper's rules need a portfolio, so write the action as JSON")
        if word == "submit":
            read_answer(episode.world.card.public, rest)
            action = {"kind": "final", "final": {"program": rest}}
        elif episode.allowance["budget_left"] == 0:
            raise DataError("no experiments are left. Use fit and submit.")
        else:
            action = _experiment(line, episode)
    reply = episode.step(action).reply
    if reply["status"] != "VALID":
        return say(f"{reply['status']} {reply.get('message') or json.dumps(reply['params'])}".removesuffix(" {}"))
    return _show_data([reply])


def play_at_terminal(episode: Episode) -> bool:
    """Whether the episode was played to its end."""
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (it gives `input` a history)
    _show_card(episode.briefing)
    _show_help(episode.briefing)
    _show_data(episode.observations)
    while not episode.done:
        left = episode.allowance["budget_left"]
        try:
            if (line := input("> " if left is None else f"[{left} left] > ").strip()) in ("quit", "exit"):
                return False
            if line:
                _obey(line, episode)
        except (UnsatzError, Rejection) as error:
            say(str(error))
        except EOFError:
            return False
    return True
