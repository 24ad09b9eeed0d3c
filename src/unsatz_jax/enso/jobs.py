"""Sharing the models and seeds of one call among cores, GPUs and machines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from unsatz_jax.engine.batch import Capacity
from unsatz_jax.engine.kernels import Worker, lone_worker
from unsatz_jax.engine.runtime import Layout
from unsatz_jax.enso.fleet import Fleet, Member, kernel_key

#: Compiling kernels for a structure takes as long as interpreting loses on about this many grades.
_WORTH_UNROLLING = 64
_MOST_UNROLLED_LINES = 256
# On a CPU, models read each block of noise while it is in the cache. A GPU's steps cost the same for thousands.
_SERIAL_FLEETS, _SERIAL_SUBSTEPS, _WIDE_FLEET, _WIDE_STATES = (32, 8), 128, 2048, 5


@dataclass(frozen=True)
class Job:
    fleet: Fleet
    positions: Sequence[int]  # of its members among the entrants
    seed: int

    def trimmed(self) -> "Job":
        """The job without the parameter sets of other jobs, to send to a cluster."""
        members: list[Member] = []
        for family, neighbours in groupby(self.fleet.members, lambda member: member[0]):
            sets = [index for _, index in neighbours]
            few = replace(family, params={name: v[sets] for name, v in family.params.items()}, count=len(sets))
            members += [(few, index) for index in range(len(sets))]
        return replace(self, fleet=replace(self.fleet, members=members))

    def singly(self) -> list["Job"]:
        """A job for each member."""
        return [
            Job(replace(self.fleet, members=[member], size=1), [position], self.seed)
            for member, position in zip(self.fleet.members, self.positions, strict=True)
        ]


def plan(
    members: dict[int, Member], seeds: Sequence[int], layout: Layout | None, capacity: Capacity
) -> dict[Layout, list[Job]]:
    """The jobs of each layout that has any. Only a large group with one structure gains from a GPU."""
    structures: dict[Any, list[int]] = defaultdict(list)
    for position, member in members.items():
        structures[kernel_key(member, unrolled=True)].append(position)
    groups: dict[tuple[bool, Layout, Any], list[int]] = defaultdict(list)
    for key, positions in structures.items():
        member = members[positions[0]]
        small = len(member[0].scheme.structure.lines) <= _MOST_UNROLLED_LINES
        unrolled = small and (layout is Layout.WIDE or len(positions) * len(seeds) >= _WORTH_UNROLLING)
        many = unrolled and len(positions) >= _WORTH_UNROLLING
        chosen = layout or (capacity.layout if many else Layout.SERIAL)
        key = key if unrolled else kernel_key(member, unrolled=False)
        groups[unrolled, chosen if unrolled else Layout.SERIAL, key] += positions

    fleets: dict[Layout, list[tuple[Fleet, list[int]]]] = {Layout.SERIAL: [], Layout.WIDE: []}
    for (unrolled, chosen, _), positions in groups.items():
        family = members[positions[0]][0]
        if chosen is Layout.WIDE:
            most = max(1, _WIDE_FLEET * _WIDE_STATES // (len(family.program.states) * family.substeps))
            count = max(-(-len(positions) // most), -(-capacity.devices // len(seeds)))  # a job for every device
            size = -(-len(positions) // count)
        else:
            most = min(len(positions) // (2 * capacity.cores), _SERIAL_SUBSTEPS // family.substeps)
            size = next((size for size in _SERIAL_FLEETS if size <= most), 1)
        for first in range(0, len(positions), size):
            some = positions[first : first + size]
            fleets[chosen].append((Fleet([members[p] for p in some], size, unrolled, chosen), some))

    # Seed by seed, so that each one's noise is drawn once.
    return {
        chosen: [Job(fleet, positions, seed) for seed in seeds for fleet, positions in found]
        for chosen, found in fleets.items()
        if found
    }


def cpu_workers(jobs: int) -> list[Worker]:
    """One for each core. With fewer jobs than cores, each runs its experiments side by side."""
    cpu = lone_worker()
    return [replace(cpu, threads=max(1, cpu.threads // jobs))] * min(jobs, cpu.threads)
