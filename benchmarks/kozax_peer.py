"""Kozax's genetic programming on an ODEBench table, with its own fitness by integration, for a given time."""

import contextlib
import io
import time

import numpy as np
from odebench import TIMES, r_squared, solved

FUNCTIONS = {"sin": np.sin, "cos": np.cos, "exp": np.exp, "inf": np.inf, "nan": np.nan}


def strategy(dimensions):
    import diffrax
    import jax.numpy as jnp
    from kozax.fitness_functions.ODE_fitness_function import ODEFitnessFunction
    from kozax.genetic_programming import GeneticProgramming

    binary = (("+", jnp.add, 0.5), ("-", jnp.subtract, 0.2), ("*", jnp.multiply, 0.5), ("/", jnp.divide, 0.1))
    operators = [{"string": s, "fn": f, "arity": 2, "prob": p} for s, f, p in binary]
    operators += [{"string": s, "fn": getattr(jnp, s), "arity": 1, "prob": 0.05} for s in ("sin", "cos", "exp")]
    # One second-order step for each row is about the least that follows these systems.
    fitness = ODEFitnessFunction(diffrax.Heun(), dt0=TIMES[1], max_steps=len(TIMES) + 1)
    return GeneticProgramming(
        1, 50, fitness, operators, [[f"x{i}" for i in range(dimensions)]], jnp.array([dimensions]), num_populations=4,
        constant_optimization=True, constant_optimization_steps=2, optimize_constants_elite=16,
    )  # fmt: skip


def use_cores(count):
    import jax

    jax.config.update("jax_num_cpu_devices", 1 << min(count, 8).bit_length() - 1)


def by_kozax(table, truth, seconds):
    """The test's R² for its fittest candidate, and its generations. The first, which compiles, is not timed."""
    import jax

    runs = np.array([run.drop(columns=["t", "experiment"]).to_numpy() for _, run in table.groupby("experiment")])
    data, best, end = jax.tree.map(jax.numpy.asarray, (runs[:, 0], TIMES, runs)), (np.inf, None), np.inf
    with contextlib.redirect_stdout(io.StringIO()):
        search, generation = strategy(runs.shape[-1]), 0
        search.reset()
        population = search.initialize_population(jax.random.PRNGKey(0))
        while time.perf_counter() < end:
            generation += 1
            judging, breeding = jax.random.split(jax.random.PRNGKey(generation))
            fitness, population = search.evaluate_population(population, data, judging)
            if float(fitness.min()) < best[0]:
                best = float(fitness.min()), population.reshape(-1, *population.shape[2:])[fitness.argmin()].copy()
            population = jax.block_until_ready(search.evolve_population(population, fitness, breeding))
            end = min(end, time.perf_counter() + seconds)
    names, sides = ", ".join(f"x{i}" for i in range(runs.shape[-1])), ", ".join(map(search.tree_to_string, best[1]))
    law = eval(f"lambda {names}: [{sides}]", FUNCTIONS)
    return r_squared(solved(lambda x: law(*x), truth[0]), truth), generation
