import jax
import numpy as np
import pytest

from unsatz_jax.enso.curves import LAGS, segment_curves


@pytest.mark.parametrize("pieces", [1, 5, 35])
def test_the_autocorrelation_is_numpys_within_each_piece(pieces, float64):
    series = np.random.default_rng(pieces).normal(size=(2, 840)).cumsum(axis=1)
    lags = np.arange(1, min(LAGS + 1, 840 // pieces))
    for own, found in zip(series, segment_curves(series, pieces).autocorrelation, strict=True):
        sums = sum(
            np.correlate(piece, piece, "full")[len(piece) - 1 + lags] for piece in np.split(own - own.mean(), pieces)
        )
        np.testing.assert_allclose(found[: len(lags)], sums / (840 - pieces * lags) / own.var(), rtol=1e-10)


def test_no_fft_is_used_since_one_on_every_core_hangs_xla():
    assert "fft" not in str(jax.make_jaxpr(segment_curves)(np.ones((2, 840))))
