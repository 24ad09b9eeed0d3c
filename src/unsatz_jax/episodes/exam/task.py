"""The exam as a task of Inspect's. Inspect loads this at every start, so anything heavy is imported on use."""

from collections.abc import Callable
from functools import partial

from anyio.to_thread import run_sync
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

from unsatz_jax.data.files import PathLike
from unsatz_jax.episodes.exam.record import PARTS
from unsatz_jax.episodes.exam.sandbox import NAME, Bubblewrap
from unsatz_jax.episodes.exam.setup import Minutes, Setup
lazy from unsatz_jax.enso.grading import check_seeds
lazy from unsatz_jax.episodes.exam.folder import Folder
lazy from unsatz_jax.episodes.exam.marking import grade_exam
lazy from unsatz_jax.episodes.exam.sitting import Sitting


def exam_task(
    out: PathLike, setup: Setup, seeds: int | None, player: str = "", say: Callable[[str], None] = lambda _: None
) -> Task:
    def place(state: TaskState) -> PathLike:
        return out if state.epoch == 1 else f"{str(out).rstrip('/')}-{state.epoch}"

    @solver
    def candidate() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            folder = Folder(place(state))
            with folder.held():
                exam = await run_sync(folder.open, player or str(state.model), setup)
                if not exam.over:
                    sitting = Sitting(folder, exam, setup, sandbox().as_type(Bubblewrap), say)
                    try:
                        await sitting.sit()
                    finally:
                        state.messages = sitting.dialogue.state.messages
            return state

        return solve

    @scorer(metrics={name: [mean()] for name in (*PARTS, "best")})
    def final_checkpoint() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            exam = await run_sync(partial(grade_exam, place(state), seeds=seeds))
            if not exam.over:
                return Score.unscored(explanation="The exam is unfinished. Run it again to go on.")
            final = exam.final.score if exam.final else None
            values = {part: getattr(final, part, None) or 0.0 for part in PARTS}
            best = (exam.best.composite if exam.best else None) or 0.0
            return Score(value=values | {"best": best}, explanation=exam.message, metadata=exam.to_dict())

        return score

    return Task(
        [Sample("The ENSO exam", id="enso")],
        solver=candidate(),
        scorer=final_checkpoint(),
        sandbox=NAME,
        name="enso_exam",
    )


@task
def enso_exam(
    out: str, obs: str | None = None, fields: str | None = None, anonymise: bool = False, counterfactual: bool = False,
    world_seed: int | None = None, minutes: dict[str, float] | None = None, patience: int = Setup.patience,
    seeds: int | None = None,
) -> Task:  # fmt: skip
    """The arguments are the options of `unsatz enso exam`. A second epoch has the folder OUT-2, and so on."""
    check_seeds(seeds)
    setup = Setup(obs, fields, anonymise, counterfactual, world_seed, Minutes.of(minutes or {}), patience)
    return exam_task(out, setup, seeds)
