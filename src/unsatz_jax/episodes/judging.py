"""Judging the explanations in saved transcripts. No score of an episode can change by it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from unsatz_jax.data.blocks import Block, Lines, Table
from unsatz_jax.data.files import PathLike
from unsatz_jax.data.llm import Access, ModelLike, Usage
from unsatz_jax.episodes.display import Shown
from unsatz_jax.episodes.records import Recorded, read_episodes
from unsatz_jax.episodes.transcript import Transcript
lazy from unsatz_jax.episodes.judge_task import judge_task


@dataclass(frozen=True)
class Judged(Shown):
    """`problems` says why an episode that could have a judgement got none. `usage` is the judge's, in this call."""

    episodes: list[Recorded]
    problems: dict[Path, str]
    usage: Usage

    def blocks(self) -> list[Block]:
        rows = [["player", "episodes", "judged", "SES before", "SES", "failure labels"]]
        for player in dict.fromkeys(episode.player for episode in self.episodes):
            own = [episode for episode in self.episodes if episode.player == player]
            found = [episode.judgement for episode in own if episode.judgement]
            rows.append([player, str(len(own)), str(len(found))])
            for marks in ([judgement.before for judgement in found], [judgement.after for judgement in found]):
                scores = [each.ses for each in marks if each.ses is not None]
                rows[-1].append(f"{fmean(scores):.2f} of {len(scores)}" if scores else "")
            labels = Counter(label for episode in own for label in episode.failure_labels)
            rows[-1].append(", ".join(f"{label} in {count}" for label, count in sorted(labels.items())))
        missing = [f"{len(self.problems):,} episode(s) could not be judged."] * bool(self.problems)
        lines = ["SES and the labels F2 to F5 are model-labelled.", *missing, f"The judge used {self.usage}."]
        return [Table(rows), Lines(lines)]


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
        opened = access.ready()

        log = opened.evaluate(judge_task(waiting, access.label, ended), waiting[0].path.parent / "logs")
        usage = Usage.in_log(log)
        episodes = read_episodes([episode.path for episode in episodes])
    missing = {episode.path: problems.get(episode.path, "the judge was stopped") for episode in waiting}
    return Judged(episodes, {path: problem for path, problem in missing.items() if problem}, usage)
