import json
import os
import subprocess
import sys

import numpy as np
import pytest

DECAY = """
import json, sys
import unsatz_jax as uz
print(json.dumps([uz.simulate(f"x(0) = 1; x' = -{sys.argv[1]}*x", until=1)["x"].iloc[-1], "diffrax" in sys.modules]))
"""


def test_a_later_process_uses_the_stored_kernel_unless_it_is_damaged(tmp_path):
    def traced(rate):
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        output = subprocess.check_output([sys.executable, "-c", DECAY, str(rate)], env=environment)
        value, imported = json.loads(output)
        assert value == pytest.approx(np.exp(-rate), rel=1e-7)
        return imported

    assert (traced(2), traced(3)) == (True, False)
    for path in (tmp_path / "unsatz").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert (traced(2), traced(3)) == (True, False)
