"""A run of the game as a task of Inspect AI. Its transcripts, not Inspect's log, are what a run resumes from."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from anyio import get_cancelled_exc_class
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import LimitExceededError, sample_limits

from unsatz_jax.data.llm import cause_of
from unsatz_jax.episodes.conversation import Conversation, in_turn
from unsatz_jax.episodes.run import Run
from unsatz_jax.episodes.transcript import FORMAT, Transcript
from unsatz_jax.errors import DataError
from unsatz_jax.locks import folder_lock, holding

_SCORES = ("ps", "weak_success", "strict_success", "same_form")
_OUTAGES_IN_A_ROW = 10
_MOST_TURNS = 1000  # where the rules set no limit; the paper's longest episode had 485 observations


def game_task(run: Run, unlimited: bool, progress: Callable[[int, int], None] | None = None) -> Task:
    """A sample is named for its world and repeat, which the model is not told."""
    repeats, transcripts = Counter[str](), dict[str | int, Transcript]()
    for world, transcript in zip(run.worlds, run.transcripts, strict=True):
        repeats[world.name] += 1
        transcripts[f"{world.name.replace(':', '.')}.{repeats[world.name]}"] = transcript
    samples = [
        Sample(world.card.public.title, id=name, metadata={"transcript": str(own.path), "twin": world.twin})
        for world, (name, own) in zip(run.worlds, transcripts.items(), strict=True)
    ]
    lock, outages, ended = folder_lock(run.folder), 0, 0

    async def play(talk: Conversation) -> None:
        nonlocal outages
        try:
            if outages >= _OUTAGES_IN_A_ROW and not talk.transcript.recorded_result():
                talk.waiting = True
                raise ConnectionError(f"not tried, after {_OUTAGES_IN_A_ROW} outages in a row")
            await talk.play()
        except LimitExceededError as error:
            talk.give_up(f"it reached its {error.type} limit")
            raise
        except get_cancelled_exc_class():
            # Inspect's clocks stop a sample by cancelling it, as an interruption does.
            clocks = sample_limits().time, sample_limits().working
            if any(limit.remaining is not None and limit.remaining <= 0 for limit in clocks):
                talk.give_up("it reached its time limit")
            raise
        except Exception as error:  # each provider has errors of its own
            if talk.waiting:
                talk.transcript.append("outage", {"message": cause_of(error)})
                outages += 1
            raise
        outages = 0 if talk.state.output.usage else outages

    @solver
    def player() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            nonlocal ended
            if state.epoch > 1:
                raise DataError("an episode is played once. Pass -T repeats=N, and not --epochs.")
            with holding(lock):
                talk = await in_turn(partial(Conversation, transcripts[state.sample_id]))
                try:
                    await play(talk)
                finally:
                    state.messages, state.output, ended = talk.state.messages, talk.state.output, ended + 1
                    if progress:
                        progress(ended, len(samples))
            return state

        return solve

    @scorer(metrics={name: [mean(), stderr()] for name in _SCORES})
    def hidden_test() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            if not (result := transcripts[state.sample_id].recorded_result()):
                return Score.unscored(explanation="the episode is unfinished")
            values = {name: float(getattr(result, name) or 0) for name in _SCORES}
            return Score(value=values, answer=result.answer, explanation=result.message, metadata=result.to_dict())

        return score

    return Task(
        samples, solver=player(), scorer=hidden_test(), name="game", version=FORMAT, fail_on_error=False,
        turn_limit=_MOST_TURNS if unlimited else None, metadata={"transcripts": str(run.folder)},
    )  # fmt: skip
