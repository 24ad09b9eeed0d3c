from pathlib import Path

import jax
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory, worker_id):
    """One fresh compilation cache for the run, which its workers and the commands that they start share."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "kernels"
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(folder))
        yield


@pytest.fixture(scope="session")
def shared():
    if not SHARED.exists():
        pytest.skip("the published data sets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["emulated", "card"])
def gpu(request, monkeypatch):
    """A worker with a GPU, which gets even short lists of programs and models."""
    from unsatz_jax.analysis import candidates
    from unsatz_jax.engine import workers
    from unsatz_jax.engine.gpu import translation
    from unsatz_jax.enso import jobs

    monkeypatch.setattr(candidates, "_LONG_LIST", 0)
    monkeypatch.setattr(jobs, "_WORTH_UNROLLING", 2)
    if request.param == "card":
        return (workers.gpu_workers() or pytest.skip("there is no GPU"))[0]
    from emulated_gpu import EmulatedGpu

    worker = workers.Worker(jax.devices("cpu")[0], gpu=EmulatedGpu())
    # Barriers are slow here, so whole jobs get one thread. No array divides evenly among the engine's three.
    monkeypatch.setattr(translation, "threads_for", lambda body: 3 if request.path.parent.name == "engine" else 1)
    monkeypatch.setattr(workers, "gpu_workers", lambda: [worker])
    monkeypatch.setattr(candidates.Crew, "of", lambda programs: candidates.Crew(workers.available_workers(), False))
    return worker
