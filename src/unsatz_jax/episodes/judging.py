"""Judging the explanations in saved transcripts. No score of an episode can change by it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from unsatz_jax.data.files import PathLike
from unsatz_jax.data.llm import Access, ModelLike, Usage
from unsatz_jax.episodes.records import Recorded, read_episodes
from unsatz_jax.episodes.transcript import Transcript


@dataclass(frozen=True)
class Judged:
    """`problems` says why an episode that could have a judgement got none. `usage` is the judge's, in this call."""

    episodes: list[Recorded]
    problems: dict[Path, str]
    usage: Usage


def judge(
    sources: PathLike | Iterable[PathLike], model: ModelLike, *, progress: Callable[[int, int], None] | None = None
) -> Judged:
    """Add a model's labels to each finished transcript that has a turn, unless its latest are already this model's."""
    access, episodes, problems, usage = Access.of(model), read_episodes(sources), dict[Path, str](), Usage()
    waiting = [
        episode
        for episode in episodes
        if episode.turns
        and not (episode.judgement and episode.judgement.labelled_by == access.label)
        and Transcript(episode.path).recorded_result()
    ]

    def ended(episode: Recorded, problem: str) -> None:
        problems[episode.path] = problem
        if progress:
            progress(len(problems), len(waiting))

    if waiting:
        opened = replace(access, model=access.opened())
        from unsatz_jax.episodes.judge_task import judge_task

        log = opened.evaluate(judge_task(waiting, access.label, ended), waiting[0].path.parent / "logs")
        usage = sum(map(Usage.of, log.stats.model_usage.values()), usage)
        episodes = read_episodes([episode.path for episode in episodes])
    missing = {episode.path: problems.get(episode.path, "the judge was stopped") for episode in waiting}
    return Judged(episodes, {path: problem for path, problem in missing.items() if problem}, usage)
