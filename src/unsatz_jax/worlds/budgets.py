"""How many experiments a world needs, measured on replicates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from pydantic import ValidationError

from unsatz_jax.data.blocks import as_html
from unsatz_jax.data.journal import Journal
from unsatz_jax.data.resuming import key_for, resumed
from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import LADDER, Calibration, Card, Settings, Verdict, first_problem
from unsatz_jax.worlds.catalog import WorldsLike, load_worlds
from unsatz_jax.worlds.family import Twin, World, family_from_json
from unsatz_jax.worlds.rates import Rate
lazy from unsatz_jax.analysis.cluster import connected, spread
lazy from unsatz_jax.engine.batch import on_idle_worker, share_out
lazy from unsatz_jax.engine.workers import Worker, available_workers
lazy from unsatz_jax.worlds import curves, stochastic_curves
lazy from unsatz_jax.worlds.budget_summary import budget_blocks

#: The share of replicates that counts as reliable, in percent.
RELIABLE = 90
_MOST_READINGS = 20_000_000  # of one world


@dataclass(frozen=True)
class Rung:
    """One budget of the ladder."""

    budget: int
    passes: Rate  # the true structure, fitted, on the hidden test
    first: Rate  # the same, by BIC among its rivals
    baseline: Rate  # the generic fit or textbook law that passes most often


@dataclass(frozen=True, repr=False)
class Budget:
    """`notes` name the programs behind the curves. A card does not store them."""

    world: str
    calibration: Calibration
    notes: tuple[str, ...] = ()

    @property
    def budget(self) -> int | None:
        """The smallest on the ladder at which the true structure reliably passes and ranks first."""
        return self.calibration.budget

    @property
    def verdict(self) -> Verdict:
        return self.calibration.verdict

    @property
    def settings(self) -> Settings:
        return self.calibration.settings

    @property
    def curve(self) -> list[Rung]:
        found, rate = self.calibration, partial(Rate.counted, n=self.settings.replicates)
        counts = zip(self.settings.ladder, found.passes, found.first, found.baseline, strict=True)
        return [Rung(budget, *map(rate, own)) for budget, *own in counts]

    def to_dict(self) -> dict[str, Any]:
        fields = {"world": self.world, "budget": self.budget, "verdict": self.verdict}
        details = {"settings": self.settings.model_dump(), "notes": list(self.notes)}
        return fields | {"curve": list(map(asdict, self.curve))} | details

    def __repr__(self) -> str:
        return f"<Budget of {self.world}: {self.verdict}, {self.budget or 'none'}>"

    def _repr_html_(self) -> str:
        return as_html(budget_blocks(self))


def calibrate(
    worlds: WorldsLike = "all", *, ladder: Iterable[int] = LADDER, replicates: int = 50, noise: float | None = None,
    rivals: int = 1000, kept: int = 30, seed: int = 0, cluster: Any = None,
    progress: Callable[[int, int], None] = lambda done, total: None, journal: Journal | None = None,
) -> list[Budget]:  # fmt: skip
    """Measure each world's budget.

    Args:
        ladder: the budgets to try, rising.
        noise: a share of each readout's spread, in place of the card's noise.
        rivals: how many baseline programs are screened, of which the best `kept` meet every replicate.
        cluster: a Dask client, or a scheduler's address.
        journal: keeps finished worlds, so that the same call goes on after an interruption.
    """
    try:
        settings = Settings(ladder=[*ladder], replicates=replicates, noise=noise, rivals=rivals, kept=kept, seed=seed)
    except ValidationError as error:
        raise DataError(first_problem(error)) from None
    chosen = load_worlds(worlds)
    for world in chosen:
        _check_size(world, settings)
    # As text, which is small to send, and by which twins find their family's baselines.
    jobs = [(world.card.model_dump_json(), world.twin) for world in chosen]
    distinct, found = list(dict.fromkeys(jobs)), dict[_Job, Budget]()
    progress(0, len(distinct))
    run = partial(_measure_all, settings=settings, cluster=cluster)
    for job, budget in resumed(journal, distinct, run, partial(_key, settings), _encoded, _decoded):
        found[job] = budget
        progress(len(found), len(distinct))
    return [found[job] for job in jobs]


def stored_budgets(worlds: WorldsLike = "all") -> list[Budget]:
    """The results that the worlds' cards hold."""
    stored = ((world.name, world.card.hidden.calibration.get(world.twin)) for world in load_worlds(worlds))
    return [Budget(name, calibration) for name, calibration in stored if calibration]


def _check_size(world: World, settings: Settings) -> None:
    public = world.card.public
    cells = len(public.readouts) * (public.time.max_samples if public.time else 1)
    # A hidden test has 512 samples.
    if settings.replicates * sum(budget * cells + 512 for budget in settings.ladder) > _MOST_READINGS:
        raise DataError(f"{world.name}: that is over {_MOST_READINGS:,} readings. Use fewer replicates or budgets.")


_Job = tuple[str, Twin]


def _key(settings: Settings, job: _Job) -> str:
    # Saving one card's results must not lose them, since the command may yet be stopped at the next card.
    saved: Any = {"public": {"budget"}, "hidden": {"calibration"}}
    return key_for(settings, Card.model_validate_json(job[0]).model_dump_json(exclude=saved), job[1])


def _encoded(budget: Budget) -> list[Any]:
    return [budget.world, budget.calibration.model_dump(), budget.notes]


def _decoded(saved: list[Any]) -> Budget:
    world, calibration, notes = saved
    return Budget(world, Calibration.model_validate(calibration), tuple(notes))


def _measure_all(jobs: Sequence[_Job], settings: Settings, cluster: Any) -> Iterator[tuple[_Job, Budget]]:
    with connected(cluster) as client:
        if client is None:
            yield from share_out(partial(_measure, settings), jobs, available_workers())
        else:
            yield from spread(_on_cluster, jobs, client, (settings,))


def _on_cluster(job: _Job, settings: Settings) -> Budget:
    return on_idle_worker(partial(_measure, settings), job)


def _measure(settings: Settings, job: _Job, worker: Worker) -> Budget:
    world, ladder = World(family_from_json(job[0]), job[1]), settings.ladder
    outcomes = (stochastic_curves if world.family.kind == "sde" else curves).measure_outcomes(world, settings, worker)
    passes, first = outcomes.passes.sum(axis=1).tolist(), outcomes.first.sum(axis=1).tolist()
    baselines, rivals = (
        {name: flags.sum(axis=1).tolist() for name, flags in named.items() if flags.any()}
        for named in (outcomes.baselines, outcomes.beaten_by)
    )
    baseline = [max(counts) for counts in zip([0] * len(ladder), *baselines.values(), strict=True)]
    enough = RELIABLE * settings.replicates / 100
    budget = next((size for size, *counts in zip(ladder, passes, first, strict=True) if min(counts) >= enough), None)
    verdict: Verdict = "trivial" if baseline[0] >= enough else "calibrated" if budget else "unsolvable"

    notes = [f"The true structure has {outcomes.parameters} free parameter(s)."]
    notes += [f"{outcomes.containing} rival(s) contain it, and are left out."] * bool(outcomes.containing)
    if baselines:
        notes.append(f"The baseline that passes soonest: {max(baselines, key=baselines.__getitem__)}.")
    if rivals:
        notes.append(f"The rival that beats it longest: {max(rivals, key=lambda name: rivals[name][::-1])}")
    counts = {"passes": passes, "first": first, "baseline": baseline}
    return Budget(world.name, Calibration(verdict=verdict, budget=budget, settings=settings, **counts), tuple(notes))
