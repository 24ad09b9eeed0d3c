"""The judge of explanations as a task of Inspect AI."""

from collections.abc import Callable, Sequence
from functools import partial

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver

from unsatz_jax.data.llm import ask, cause_of
from unsatz_jax.episodes.conversation import in_turn
from unsatz_jax.episodes.records import Recorded
from unsatz_jax.episodes.rubric import INSTRUCTIONS, Hearing
from unsatz_jax.episodes.transcript import Transcript
from unsatz_jax.errors import DataError

_TRIES = 3


def judge_task(episodes: Sequence[Recorded], name: str, ended: Callable[[Recorded, str], None]) -> Task:
    """Each judgement is added to its transcript. `ended` is told of each episode, and of why it has none."""

    async def hear(episode: Recorded) -> str:
        hearing, transcript = Hearing(episode), Transcript(episode.path)
        evidence = await in_turn(hearing.evidence)
        try:
            found = await ask(get_model(), INSTRUCTIONS, evidence, partial(hearing.judgement, name), _TRIES)
        except DataError as error:
            return f"none of {_TRIES} replies could be used: {error}"
        except Exception as error:  # each provider has errors of its own
            return f"outage: {cause_of(error)}"
        transcript.mend()
        transcript.append("judgement", found.model_dump())
        return ""

    @solver
    def judge() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            episode = episodes[int(state.sample_id) - 1]
            try:
                problem = await hear(episode)
            except DataError as error:
                problem = str(error)
            ended(episode, problem)
            return state

        return solve

    samples = [Sample(str(episode.path), id=number) for number, episode in enumerate(episodes, 1)]
    return Task(samples, solver=judge(), name="judge")
