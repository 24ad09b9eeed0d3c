"""The exam as a plain NumPy step loop with SciPy's statistics. It shares no code with unsatz."""

import numpy as np
from scipy.stats import gaussian_kde

SCALES = np.array([7.5, 7.5, 150.0, 1.5, 5.0])[:, None]
GRID = np.linspace(-4, 4.5, 120)

# The drift coefficients of the top agent model, in the order in which its program has them.
TOP = np.array([
    0.1628, 0.1073, 0.01866, 0.03, 0.25, 0.09, 0.24, 0.121, 0.0853, 1.02, 0.75, 7.181, 0.004,
    0.2403, 0.05899, 0.1, 0.1399, 0.151, 0.006228, 0.27, 0.12, 0.15, 0.1285, 0.505, 0.606, 0.35, 1.038, 0.00626,
    0.164, 0.164, 0.1044, 0.08738, 0.09686, 0.15, 0.07482, 0.3, 0.4, 1.184, 0.00484,
    0.917, 0.85, 0.17, 0.425, 0.402, 0.26, 0.114, 0.3296, 0.2758, 3.062, 1.118, 0.9918,
])  # fmt: skip


def harmonics(t):
    x = 2 * np.pi * (t - 0.5) / 12
    return np.cos(x), np.cos(2 * x), np.cos(3 * x), np.sin(x), np.sin(2 * x), np.sin(3 * x)


def top_terms(p, seasons, C, E, H, U, W):
    """Drift and noise per two months, in scaled variables. Numba compiles this same function."""
    c1, c2, c3, s1, s2, s3 = seasons
    C2, E2, warm = C * C, E * E, np.maximum(C, 0.0)
    return (
        p[0] * U + (p[1] + p[2] * c1 + p[3] * s1) * H + (-p[4] + p[5] * c1 - p[6] * s1) * C + p[7] * E + p[8] * W
        - p[9] * C2 - p[10] * warm * warm - p[11] * C2 * C + p[12],
        p[13] * U + (p[14] + p[15] * s1) * H - p[16] * C + p[22] * W - p[26] * E2 * E - p[27]
        + (-p[17] - p[18] * c1 - p[19] * s1 - p[20] * c2 - p[21] * s2) * E
        + (p[23] - p[24] * s1) * E2 / (1 + E2 * (1 / p[25] ** 2)),
        -p[28] * U + (-p[29] + p[30] * c1 - p[31] * s1) * H + p[32] * C - p[33] * E - p[34] * W
        - p[35] * E2 / (1 + E2 * (1 / p[36] ** 2)) - p[37] * H * H * H + p[38],
        -p[39] * U + (p[40] + p[41] * c1 + p[42] * s1) * H - p[43] * C + p[44] * E + p[45] * W,
        p[46] * U - p[47] * H + p[48] * C - p[49] * E - p[50] * W,
    ), (
        0.03 * np.maximum(1 - 2 * C, 0.2) * np.maximum(1 - 30 * C2, 0.2),
        0.037 * (1 - 0.6 * c1 + 0.4 * s1 - 0.3 * c2) * np.minimum(np.maximum(1 + 5.5 * E, 0.2), 2.5),
        0.024 * (1 + 0.2 * c1) * np.maximum(1 - 4 * H, 0.2),
        0.094 * (1 - 0.1 * c1 + 0.03 * s1 - 0.15 * c2 + 0.15 * s2),
        0.45 * (1 + 0.13 * c1 - 0.05 * s1 - 0.08 * c2 + 0.2 * s2 - 0.2 * c3 - 0.1 * s3) * np.maximum(1 + 0.8 * C, 0.2),
    )  # fmt: skip


def top_step(params):
    params = list(map(float, params))

    def step(state, t, rng):
        x, draws = state / SCALES, rng.standard_normal(state.shape)
        drift, noise = top_terms(params, harmonics(t), *x)
        kicks = np.array([g * z for g, z in zip(noise, draws, strict=True)])
        return np.clip(x + 0.05 * np.array(drift) + np.sqrt(0.05) * kicks, -3, 3) * SCALES

    return step


def monthly_run(step, state, month, steps, rng):
    """The monthly values after the start, [month, variable, member]."""
    path = np.empty((steps, *state.shape))
    for n in range(steps):
        state = path[n] = step(state, (10 * month + n) / 10, rng)
    return np.array([path[10 * k - 6 : 10 * k + 4].mean(axis=0) for k in range(1, steps // 10 + 1)])


def curves(series):
    """The three curves of one 70-year series."""
    x = series - series.mean()
    lagged = np.array([x[:-k] @ x[k:] / (len(x) - k) for k in range(1, 37)])
    return gaussian_kde(series)(GRID), series.reshape(-1, 12).var(axis=0), lagged / x.var()


def curve_score(model, observed, weights):
    closeness = np.exp(-0.5 * ((model - observed) / (0.35 * observed.std())) ** 2)
    return max(0.0, np.corrcoef(model, observed)[0, 1]) * np.average(closeness, weights=weights)


def winters(series):
    return (series[11:-1:12] + series[12::12] + series[13::12]) / 3


def pairs(flags):
    count, open_ = 0, False
    for flag in flags:
        count += bool(flag and open_)
        open_ = flag and not open_
    return count


def event_counts(TC, TE):
    c, e = winters(TC), winters(TE)
    warm = (c > 0.5) | (e > 0.5)
    cold = ~warm & ((c < -0.5) | (e < -0.5))
    extreme = (TE[3:-9].reshape(-1, 12).max(axis=1) >= 2.5).sum()
    return warm.sum(), (warm & (e > c)).sum(), (warm & (e <= c)).sum(), extreme, pairs(warm), cold.sum(), pairs(cold)


def densities(events, points):
    return gaussian_kde(events)(points)


def diversity(TC, TE, obs, densities):
    c, e = winters(TC), winters(TE)
    warm = (c > 0.5) | (e > 0.5)
    lon, intercept, a, b = obs.regression.T
    profiles = intercept + e[warm, None] * a + c[warm, None] * b
    strength, where = profiles.max(axis=1), lon[profiles.argmax(axis=1)]
    east = where >= 210
    if len(east) < 10:
        return 0.0
    order = np.clip((strength[east].mean() - strength[~east].mean()) / 0.5, 0, 1) if 0 < east.mean() < 1 else 0.0
    events = np.array([strength, where])
    return (order + np.mean(densities(events, obs.events.T) >= np.percentile(densities(events, events), 5))) / 2


def statistics(monthly, obs, curves=curves, densities=densities):
    """The five groups, from the monthly TC and TE of the whole run."""
    TC, TE = np.ascontiguousarray(monthly[2400:].T)
    groups = np.zeros(3)
    for series, record in zip((TC, TE), np.ascontiguousarray(obs.record.T), strict=True):
        segments = zip(*map(curves, series.reshape(30, 840)), strict=True)
        for i, (each, observed) in enumerate(zip(segments, curves(record), strict=True)):
            model = np.mean(each, axis=0)
            groups[i] += curve_score(model, observed, None if i else (model + observed) / 2) / 2
    counts = np.mean([event_counts(TC[k : k + 852], TE[k : k + 852]) for k in range(0, 29 * 852, 852)], axis=0)
    events = np.exp(-0.5 * ((counts - obs.counts) / (0.2 * np.array(obs.counts))) ** 2).mean()
    return np.array([*groups, events, diversity(TC, TE, obs, densities)])


def reconstruct(step, indices, observed, rng, hidden=0):
    X = np.vstack([indices[0, :, None] + 0.1 * SCALES * rng.standard_normal((5, 500)), np.zeros((hidden, 500))])
    ensembles = np.empty((len(indices), *X.shape))
    for k, y in enumerate(indices):
        for n in range(10):
            X = step(X, (10 * k + n) / 10, rng)
        E = 0.05 * SCALES[observed] * rng.standard_normal((len(observed), 500))
        H = X[observed]
        A = H - H.mean(axis=1, keepdims=True)
        ensembles[k] = X
        window = ensembles[max(k - 3, 0) : k + 1]
        window += (window @ A.T) @ np.linalg.solve(A @ A.T + E @ E.T, y[observed, None] + E - H)
        X = ensembles[k]
    return ensembles.mean(axis=2)


def dynamics(from_sst, from_rest, indices):
    found, truth = np.hstack([from_rest[24:420, :2], from_sst[24:420, 2:5]]), indices[24:420]
    return np.clip(1 - ((found - truth) ** 2).mean(axis=0) / truth.var(axis=0), 0, 1)


def forecast_starts(indices):
    return [k for k in range(420, min(len(indices), 540) - 12) if np.isfinite(indices[k : k + 13]).all()]


def prediction(forecasts, indices):
    """From forecasts of TC and TE, [start, lead, variable]."""
    starts = forecast_starts(indices)
    targets = np.array([indices[k + 1 : k + 13, :2] for k in starts])
    scores = []
    for i in range(2):
        target = targets[..., i]
        errors = (forecasts[..., i] - target) ** 2, (indices[starts, i][:, None] - target) ** 2
        model, persistence = (np.sqrt(error.mean(axis=0)).sum() for error in errors)
        large = np.abs(target) > target.std()
        extreme = 1 - np.sqrt(errors[0][large].mean() / errors[1][large].mean()) if large.sum() >= 10 else 0.0
        scores.append(0.7 * max(0, 1 - model / persistence) + 0.3 * max(0, extreme))
    return np.mean(scores)


def combine(groups, variables, P):
    """The composite, S, D and P."""
    S, D = (groups.mean() + groups.min()) / 2, variables.mean()
    return np.array([0.3 * S + 0.3 * D + 0.4 * P, S, D, P])


def forecast(step, indices, seed, hidden=0):
    forecasts = []
    for i, k in enumerate(forecast_starts(indices)):
        state = np.tile(np.append(indices[k], np.zeros(hidden))[:, None], 50)
        forecasts.append(monthly_run(step, state, k % 12 + 1, 125, np.random.default_rng(i + 1000 * seed)))
    return np.mean(forecasts, axis=3)[..., :2]


def grade(step, obs, seed=0):
    monthly = monthly_run(step, np.zeros((5, 1)), 0, 276_000, np.random.default_rng(seed))[:, :2, 0]
    tests = (reconstruct(step, obs.indices[:420], rows, np.random.default_rng(seed)) for rows in ([0, 1], [2, 3, 4]))
    P = prediction(forecast(step, obs.indices, seed), obs.indices)
    return combine(statistics(monthly, obs), dynamics(*tests, obs.indices), P)
