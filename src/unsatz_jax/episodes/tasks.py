"""What Inspect AI loads on start: the tasks, as `unsatz_jax/NAME`. Anything heavy is imported on use."""

from inspect_ai import Task, task
from inspect_ai.model import get_model

from unsatz_jax.episodes.exam.task import enso_exam as enso_exam
lazy from unsatz_jax.episodes.game_task import game_task
lazy from unsatz_jax.episodes.run import open_run
lazy from unsatz_jax.episodes.terms import Terms


@task
def game(
    worlds: str | list[str] = "historical", twin: str | None = None, rules: str = "standard",
    setting: str = "discovery", protocol: str = "adaptive", budget: int | None = None, noise: float | None = None,
    repeats: int = 1, seed: int | None = None, out: str | None = None, player: str | None = None,
) -> Task:  # fmt: skip
    """The discovery game. The options are those of `unsatz play`; `twin` is original or counterfactual."""
    terms = Terms.of(rules=rules, setting=setting, protocol=protocol, budget=budget, noise=noise)
    chosen = [f"{name}:{twin}" if twin else name for name in ([worlds] if isinstance(worlds, str) else worlds)]
    with open_run(chosen, out, terms, player=player or str(get_model()), repeats=repeats, seed=seed, both=True) as run:
        return game_task(run, terms.paper)
