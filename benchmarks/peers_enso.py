"""An ENSO forecast by Numba, indices by xarray, and downloads by pooch."""

import enso_numba
import numpy as np
import pooch
import xarray as xr
from enso_numpy import SCALES, TOP
from sharing import in_threads, shares


@enso_numba.compiled
def _members(p, scaled, month, leads, random, members):
    X, Y = scaled.reshape(5, 1) + np.zeros((5, members)), np.empty((5, members))
    sums, draws = np.zeros((leads + 1, 5, members)), np.empty((5, members))
    for n in range(10 * leads + 4):
        for i in range(5):
            for m in range(members):
                draws[i, m] = random.standard_normal()
        enso_numba.advance(p, 10 * month + n, X, draws, Y)
        X, Y, total = Y, X, sums[(n + 6) // 10]
        for i in range(5):
            for m in range(members):
                total[i, m] += X[i, m]
    return sums[1:]


def forecast(state, month, leads, members):
    """The top agent model's monthly values, [lead, variable, member]."""

    def part(random, count):
        return _members(tuple(TOP), state / SCALES[:, 0], month, leads, random, count)

    counts = shares(members)
    return np.concatenate(in_threads(part, np.random.default_rng(1).spawn(len(counts)), counts), axis=2) * (SCALES / 10)


def sst_indices(path):
    """TC and TE, [month, index]."""
    with xr.open_dataset(path) as dataset:
        band = dataset["sst"].sel(lat=slice(-5, 5), lon=slice(160, 270)).load()
    weights, found = np.cos(np.radians(band["lat"])), []
    for west, east in ((160, 210), (210, 270)):
        series = band.sel(lon=slice(west, east)).weighted(weights).mean(["lat", "lon"])
        normal = series.sel(time=slice("1981", "2010")).groupby("time.month").mean()
        found.append((series.groupby("time.month") - normal).to_numpy())
    return np.transpose(found)


def fetch(url, hashes):
    pooch.get_logger().setLevel("WARNING")
    store = pooch.create(path="obs", base_url=f"{url}/", registry=hashes)
    for name in hashes:
        store.fetch(name)
    return {path.name: path.read_bytes() for path in store.abspath.iterdir()}
