"""The cores and GPUs of this process."""

import warnings
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import jax

from unsatz_jax.engine.cores import core_count
from unsatz_jax.engine.gpu.launcher import Gpu
from unsatz_jax.errors import install_command
lazy from unsatz_jax.engine.gpu.cuda import CudaGpu

_QUEUES = 4  # on each card, so that batches are prepared while others run


@dataclass(frozen=True)
class Worker:
    """Where kernels run. With more than one thread, each list of items is split among them."""

    device: Any  # JAX's
    threads: int = 1
    gpu: Gpu | None = None


def available_workers() -> list[Worker]:
    """A few for each GPU, or else one for each core."""
    return gpu_workers() or core_workers()


def gpu_workers(queues: int = _QUEUES) -> list[Worker]:
    cards = [device for device in _chosen_devices() if device.platform == "gpu"]
    if cards and not all(map(find_spec, ("cupy", "llvmlite", "cuda"))):
        warnings.warn(
            f"This runs on the CPU, since the GPU needs an extra. Run: {install_command('gpu')}", stacklevel=1
        )
        return []
    return [_gpu_worker(card, queue) for queue in range(queues) for card in cards]


def core_workers() -> list[Worker]:
    devices = [device for device in _chosen_devices() if device.platform == "cpu"] or jax.local_devices(backend="cpu")
    return [Worker(devices[i % len(devices)]) for i in range(max(core_count(), len(devices)))]


def lone_worker() -> Worker:
    """For a single program, which is too narrow for a GPU: the CPU, with all its cores."""
    return Worker(jax.local_devices(backend="cpu")[0], core_count())


def _chosen_devices() -> list[Any]:
    chosen = jax.config.jax_default_device
    return [chosen] if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)


@cache
def _gpu_worker(card: Any, queue: int) -> Worker:
    """Kept, since each queue holds on to its own memory."""
    return Worker(card, gpu=CudaGpu(card.local_hardware_id))
