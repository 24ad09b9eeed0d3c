"""Sharing the models and seeds of one call among cores and GPUs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from unsatz_jax.engine.kernels import Worker, available_workers, lone_worker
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


def plan(
    members: dict[int, Member], seeds: Sequence[int], layout: Layout | None
) -> list[tuple[list[Job], list[Worker]]]:
    """Lists of jobs, each with the workers for it. Only a large group with one structure gains from a GPU."""
    structures: dict[Any, list[int]] = defaultdict(list)
    for position, member in members.items():
        structures[kernel_key(member, unrolled=True)].append(position)
    groups: dict[tuple[bool, Layout, Any], list[int]] = defaultdict(list)
    for key, positions in structures.items():
        member = members[positions[0]]
        small = len(member[0].scheme.structure.lines) <= _MOST_UNROLLED_LINES
        unrolled = small and (layout is Layout.WIDE or len(positions) * len(seeds) >= _WORTH_UNROLLING)
        many = unrolled and len(positions) >= _WORTH_UNROLLING
        chosen = layout or (available_workers()[0].layout if many else Layout.SERIAL)
        key = key if unrolled else kernel_key(member, unrolled=False)
        groups[unrolled, chosen if unrolled else Layout.SERIAL, key] += positions

    cpu = lone_worker()
    fleets: dict[Layout, list[tuple[Fleet, list[int]]]] = {Layout.SERIAL: [], Layout.WIDE: []}
    for (unrolled, chosen, _), positions in groups.items():
        family = members[positions[0]][0]
        if chosen is Layout.WIDE:
            most = max(1, _WIDE_FLEET * _WIDE_STATES // (len(family.program.states) * family.substeps))
            size = -(-len(positions) // -(-len(positions) // most))
        else:
            most = min(len(positions) // (2 * cpu.threads), _SERIAL_SUBSTEPS // family.substeps)
            size = next((size for size in _SERIAL_FLEETS if size <= most), 1)
        for first in range(0, len(positions), size):
            some = positions[first : first + size]
            fleets[chosen].append((Fleet([members[p] for p in some], size, unrolled, chosen), some))

    lists = []
    for chosen, found in fleets.items():
        # Seed by seed, so that each one's noise is drawn once.
        if jobs := [Job(fleet, positions, seed) for seed in seeds for fleet, positions in found]:
            workers = available_workers(chosen) if chosen is Layout.WIDE else cpu_workers(len(jobs))
            lists.append((jobs, workers))
    return lists


def cpu_workers(jobs: int) -> list[Worker]:
    """One for each core. With fewer jobs than cores, each runs its experiments side by side."""
    cpu = lone_worker()
    return [replace(cpu, threads=max(1, cpu.threads // jobs))] * min(jobs, cpu.threads)
