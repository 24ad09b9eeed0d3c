"""The exam with every hot loop compiled by Numba, on noise and seasons that all models share."""

import enso_numpy as plain
import numpy as np
from enso_numpy import GRID, SCALES
from numba import njit

compiled = njit(nogil=True, fastmath=True, error_model="numpy")
inlined = njit(inline="always", fastmath=True, error_model="numpy")
top_terms = inlined(plain.top_terms)
SEASONS = np.array(plain.harmonics(np.arange(120) / 10)).T.copy()


@inlined
def moved(x, drift, noise, draw):
    return min(max(x + 0.05 * drift + np.sqrt(0.05) * noise * draw, -3.0), 3.0)


@compiled
def advance(p, n, X, draws, Y):
    """One step of a scaled ensemble from X into Y. LLVM vectorises the loop over members."""
    s = SEASONS[n % 120]
    seasons = s[0], s[1], s[2], s[3], s[4], s[5]
    for m in range(X.shape[1]):
        C, E, H, U, W = X[0, m], X[1, m], X[2, m], X[3, m], X[4, m]
        f, g = top_terms(p, seasons, C, E, H, U, W)
        Y[0, m] = moved(C, f[0], g[0], draws[0, m])
        Y[1, m] = moved(E, f[1], g[1], draws[1, m])
        Y[2, m] = moved(H, f[2], g[2], draws[2, m])
        Y[3, m] = moved(U, f[3], g[3], draws[3, m])
        Y[4, m] = moved(W, f[4], g[4], draws[4, m])


@compiled
def free_run(p, draws):
    sums = np.zeros((len(draws) // 10 + 1, 2))
    C = E = H = U = W = 0.0
    for n in range(len(draws)):
        s, z = SEASONS[n % 120], draws[n]
        f, g = top_terms(p, (s[0], s[1], s[2], s[3], s[4], s[5]), C, E, H, U, W)
        C, E, H = moved(C, f[0], g[0], z[0]), moved(E, f[1], g[1], z[1]), moved(H, f[2], g[2], z[2])
        U, W = moved(U, f[3], g[3], z[3]), moved(W, f[4], g[4], z[4])
        sums[(n + 6) // 10, 0] += C
        sums[(n + 6) // 10, 1] += E
    sums[-1] *= 10 / 6
    return sums[1:] * 0.75


@compiled
def reconstruct(p, scaled, observed, draws):
    count = len(observed)
    X, Y = scaled[0].reshape(5, 1) + 0.1 * draws[:5], np.empty((5, 500))
    window, means, row = np.zeros((20, 500)), np.empty((420, 5)), 5
    A, D, E = np.empty((count, 500)), np.empty((count, 500)), np.empty((count, 500))
    for k in range(420):
        for n in range(10):
            advance(p, 10 * k + n, X, draws[row : row + 5], Y)
            X, Y, row = Y, X, row + 5
        for j in range(count):
            H = X[observed[j]]
            mean = H.sum() / 500
            for m in range(500):
                A[j, m], E[j, m] = H[m] - mean, 0.05 * draws[row + j, m]
                D[j, m] = scaled[k, observed[j]] + E[j, m] - H[m]
        row += count
        current = window[k % 4 * 5 : k % 4 * 5 + 5]
        copy(X, current)
        gain = (window @ A.T) @ np.linalg.inv(A @ A.T + E @ E.T)
        for i in range(20):
            for j in range(count):
                weight = gain[i, j]
                for m in range(500):
                    window[i, m] += weight * D[j, m]
        copy(current, X)
        for month in range(max(k - 3, 0), k + 1 if k == 419 else k - 2):
            for i in range(5):
                means[month, i] = window[month % 4 * 5 + i].sum() / 500
    return means


@compiled
def copy(source, target):
    for i in range(source.shape[0]):
        for m in range(source.shape[1]):
            target[i, m] = source[i, m]


@compiled
def forecast(p, scaled, starts, draws):
    sums = np.zeros((len(starts), 14, 2))
    for i, k in enumerate(starts):
        X, Y = scaled[k].reshape(5, 1) + np.zeros((5, 50)), np.empty((5, 50))
        for n in range(125):
            advance(p, 10 * (k % 12 + 1) + n, X, draws[i, n], Y)
            X, Y = Y, X
            for j in range(2):
                sums[i, (n + 6) // 10, j] += X[j].sum()
    return sums[:, 1:13] * (7.5 / 500)


@compiled
def curves(series):
    n, x = len(series), series - series.mean()
    width = np.sqrt(x @ x / (n - 1)) * n**-0.2
    density = np.zeros(len(GRID))
    for j in range(len(GRID)):
        for value in series:
            z = (GRID[j] - value) / width
            if abs(z) < 6:  # further points add under 2e-8 each
                density[j] += np.exp(-0.5 * z * z)
    variance = np.array([series[month::12].var() for month in range(12)])
    lagged = np.array([x[:-k] @ x[k:] / (n - k) for k in range(1, 37)])
    return density / (n * width * np.sqrt(2 * np.pi)), variance, lagged / x.var()


@compiled
def densities(events, points):
    """Up to a factor."""
    precision = np.linalg.inv(np.cov(events) * events.shape[1] ** (-1 / 3))
    found = np.zeros(points.shape[1])
    for j in range(points.shape[1]):
        for i in range(events.shape[1]):
            a, b = events[0, i] - points[0, j], events[1, i] - points[1, j]
            found[j] += np.exp(-0.5 * (precision[0, 0] * a * a + 2 * precision[0, 1] * a * b + precision[1, 1] * b * b))
    return found


class Exam:
    def __init__(self, obs, seed=0):
        self.obs, self.scaled = obs, np.ascontiguousarray(obs.indices / SCALES.T)
        self.starts = np.array(plain.forecast_starts(obs.indices))
        self.stream = np.random.default_rng(seed).standard_normal((5 + 420 * 53, 500))
        generators = (np.random.default_rng(i + 1000 * seed) for i in range(len(self.starts)))
        self.forecast_draws = np.array([rng.standard_normal((125, 5, 50)) for rng in generators])

    def grade(self, params):
        p = tuple(params)  # a tuple cannot alias the ensemble, so it stays in registers
        monthly = free_run(p, self.stream.reshape(-1, 5)[:276_000])
        tests = (reconstruct(p, self.scaled, np.array(rows), self.stream) * SCALES.T for rows in ([0, 1], [2, 3, 4]))
        P = plain.prediction(forecast(p, self.scaled, self.starts, self.forecast_draws), self.obs.indices)
        groups = plain.statistics(monthly, self.obs, curves, densities)
        return plain.combine(groups, plain.dynamics(*tests, self.obs.indices), P)
