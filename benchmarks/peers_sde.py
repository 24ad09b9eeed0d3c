"""Paths, a filter's likelihood and an ensemble smoother, each as a Numba loop written for its one model."""

from functools import partial

import numpy as np
import pandas as pd
from numba import njit
from scipy.optimize import minimize
from sharing import in_processes, in_threads, shares

compiled = njit(nogil=True, fastmath=True, error_model="numpy")
PIECES = 10  # steps from one row to the next


@compiled
def _walk(random, saved):
    x = np.ones(saved.shape[1])
    saved[0] = x
    for row in range(1, len(saved)):
        for _ in range(PIECES):
            for m in range(len(x)):
                x[m] = 0.94 * x[m] + 0.06 + 0.3 * 0.1**0.5 * np.sqrt(0.2 + x[m] * x[m]) * random.standard_normal()
        for m in range(len(x)):
            saved[row, m] = x[m]
    return saved


def paths(count, steps):
    parts = [np.empty((steps // PIECES + 1, part)) for part in shares(count)]
    parts = in_threads(_walk, np.random.default_rng(0).spawn(len(parts)), parts)
    return pd.DataFrame({"x": np.hstack(parts).T.ravel()}, copy=False)


@compiled
def _logistic_nll(q, y, h):
    """A Gaussian filter of second order, for logistic growth with proportional noise and noisy readings."""
    r, capacity, s, e = np.exp(q)
    mean, variance, total, crowding = y[0], e * e, 0.0, h * r / capacity
    for reading in y[1:]:
        for _ in range(PIECES):
            square, slope = mean * mean + variance, 1 + h * r - 2 * crowding * mean
            mean += h * r * mean - crowding * square
            variance = slope * slope * variance + 2 * (crowding * variance) ** 2 + h * s * s * square
        spread, error = variance + e * e, reading - mean
        total += error * error / spread + np.log(2 * np.pi * spread)
        mean, variance = mean + variance / spread * error, variance * e * e / spread
    return total / 2


def _descent(y, h, bounds, start):
    def mean_nll(q):
        return np.fmin(_logistic_nll(q, y, h) / len(y), 1e6)

    found = minimize(mean_nll, start, method="L-BFGS-B", bounds=[np.log(bounds)] * len(start))
    return found.fun * len(y), found.x


def fit_logistic(y, h, bounds, starts):
    """The least negative log-likelihood. As in unsatz, the starts compete on 400 rows."""
    starts = np.random.default_rng(0).uniform(*np.log(bounds), (starts, 4))
    _, best = min(in_processes(partial(_descent, y[:400], h, bounds), starts), key=lambda found: found[0])
    return _descent(y, h, bounds, best)[0]


@compiled
def _fill(random, block):
    flat = block.reshape(-1)
    for i in range(len(flat)):
        flat[i] = random.standard_normal()


@compiled
def _assimilate(window, first, y, draws, sd, h, moments):
    """Rows from `first` on. `window` is a ring of ensembles, [slot, state, member], for a noisy Duffing oscillator."""
    slots, _, members = window.shape
    flat, centred, surprise = window.reshape(-1, members), np.empty(members), np.empty(members)
    for k in range(first, min(first + len(draws), len(y))):
        now, before, z = window[k % slots], window[(k - 1) % slots], draws[k - first]
        x, v = now[0], now[1]
        for m in range(members):
            x[m], v[m] = before[0, m], before[1, m]
        for n in range(PIECES if k else 0):
            for m in range(members):
                pull = -x[m] - 0.3 * x[m] ** 3 - 0.4 * v[m]
                x[m], v[m] = x[m] + h * v[m], v[m] + h * pull + 0.5 * h**0.5 * z[n, m]
        mean, spread = x.mean(), 0.0
        for m in range(members):
            centred[m], surprise[m] = x[m] - mean, y[k] + sd * z[PIECES, m] - x[m]
            spread += centred[m] ** 2 + (sd * z[PIECES, m]) ** 2
        for ensemble in flat:
            gain = 0.0
            for m in range(members):
                gain += ensemble[m] * centred[m] / spread
            for m in range(members):
                ensemble[m] += gain * surprise[m]
        for row in range(max(k - slots + 1, 0), k + 1 if k == len(y) - 1 else k - slots + 2):
            for i in range(2):
                moments[row, 2 * i], moments[row, 2 * i + 1] = (
                    window[row % slots, i].mean(),
                    window[row % slots, i].std(),
                )


def smooth_duffing(y, sd, h, members, lag):
    """The noise is most of the work, so every core draws a block of it at a time."""
    window, moments = np.zeros((lag + 1, 2, members)), np.empty((len(y), 4))
    window[-1, 0] = 1
    blocks = [np.empty((rows, PIECES + 1, members)) for rows in shares(20)]
    generators, first = np.random.default_rng(1).spawn(len(blocks)), 0
    while first < len(y):
        in_threads(_fill, generators, blocks)
        for block in blocks:
            _assimilate(window, first, y, block, sd, h, moments)
            first += len(block)
    return pd.DataFrame(moments, columns=["x", "x_sd", "v", "v_sd"])
