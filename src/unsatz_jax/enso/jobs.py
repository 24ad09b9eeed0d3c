"""Sharing the models and seeds of one call among cores, GPUs and machines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from unsatz_jax.engine.batch import Capacity
from unsatz_jax.engine.workers import Worker, lone_worker
from unsatz_jax.enso.fleet import Fleet, Member, kernel_key

#: Compiling kernels for a structure takes as long as interpreting loses on about this many grades.
_WORTH_UNROLLING = 64
_MOST_UNROLLED_LINES = 256
# On a CPU, models read each block of noise while it is in the cache.
_CPU_FLEETS, _CPU_SUBSTEPS = (32, 8), 128
_GPU_FLEET, _GPU_STATES = 1024, 5


@dataclass(frozen=True)
class Job:
    fleet: Fleet
    positions: Sequence[int]  # of its members among the entrants
    seed: int
    on_gpu: bool

    def trimmed(self) -> Job:
        """The job without the parameter sets of other jobs, to send to a cluster."""
        members: list[Member] = []
        for family, neighbours in groupby(self.fleet.members, lambda member: member[0]):
            sets = [index for _, index in neighbours]
            few = replace(family, params={name: v[sets] for name, v in family.params.items()}, count=len(sets))
            members += [(few, index) for index in range(len(sets))]
        return replace(self, fleet=replace(self.fleet, members=members))

    def singly(self) -> list[Job]:
        """A job for each member."""
        return [
            Job(replace(self.fleet, members=[member], size=1), [position], self.seed, self.on_gpu)
            for member, position in zip(self.fleet.members, self.positions, strict=True)
        ]


def plan(members: dict[int, Member], seeds: Sequence[int], capacity: Capacity) -> list[Job]:
    """The CPU's jobs, and then the GPU's. Only a large group with one structure goes to a GPU."""
    structures: dict[Any, list[int]] = defaultdict(list)
    for position, member in members.items():
        structures[kernel_key(member, unrolled=True)].append(position)
    groups: dict[tuple[bool, bool, Any], list[int]] = defaultdict(list)
    for key, positions in structures.items():
        member = members[positions[0]]
        small = len(member[0].scheme.structure.lines) <= _MOST_UNROLLED_LINES
        unrolled = small and len(positions) * len(seeds) >= _WORTH_UNROLLING
        on_gpu = capacity.has_gpu and small and len(positions) >= _WORTH_UNROLLING
        groups[unrolled, on_gpu, key if unrolled else kernel_key(member, unrolled=False)] += positions

    jobs = []
    for (unrolled, on_gpu, _), positions in groups.items():
        family = members[positions[0]][0]
        if on_gpu:
            most = max(1, _GPU_FLEET * _GPU_STATES // (len(family.program.states) * family.substeps))
            count = max(-(-len(positions) // most), -(-capacity.devices // len(seeds)))  # a job for every device
            size = -(-len(positions) // count)
        else:
            most = min(len(positions) // (2 * capacity.cores), _CPU_SUBSTEPS // family.substeps)
            size = next((size for size in _CPU_FLEETS if size <= most), 1)
        for first in range(0, len(positions), size):
            some = positions[first : first + size]
            fleet = Fleet([members[p] for p in some], len(some) if on_gpu else size, unrolled)
            jobs += [Job(fleet, some, seed, on_gpu) for seed in seeds]
    # Seed by seed, so that each one's noise is drawn once.
    return sorted(jobs, key=lambda job: (job.on_gpu, job.seed))


def cpu_workers(jobs: int) -> list[Worker]:
    """One for each core. With fewer jobs than cores, each runs its experiments side by side."""
    cpu = lone_worker()
    return [replace(cpu, threads=max(1, cpu.threads // jobs))] * min(jobs, cpu.threads)
