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
