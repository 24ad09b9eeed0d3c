"""A damaged card is refused with one of our errors, and one that passes the checks can be played."""

import tomllib
from random import Random

import numpy as np
import pytest
import tomli_w
from game_fixtures import DECAY, GAUGE, LINE

from unsatz_jax import DataError, worlds
from unsatz_jax.worlds.catalog import card_files
from unsatz_jax.worlds.oracle import Oracle, noise_levels

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NUMBERS = [0, -1, 0.5, True, 2**63, 10**400, *(s * n for s in (1, -1) for n in (1e-320, 1e-60, 1e17, 1e60, 1.7e308))]
TEXTS = ["", " ", "\0", "\n", "t", "_", "(", "%", "é", "dt", "dW_x", "degC", "dB", "a" * 5000, "x\ny = 1", "1e400"]
TEXTS += ["/0", "^9^9^9^9", "^1e400", "*1e308", "*1e-320", "*1e200", "*log(-1)", "e300", "e-300"]
LAWS = [LINE, GAUGE] * 10 + [path.read_text(encoding="utf-8") for path in card_files(["historical", "temporal"])]


def fields(part):
    for key, value in part.items() if isinstance(part, dict) else enumerate(part[:2]) if isinstance(part, list) else ():
        if key not in ("calibration", "description"):
            yield part, key
            yield from fields(value)


def spliced(text, random):
    place = random.choice([random.randint(0, len(text)), len(text.rstrip())])
    return text[:place] + random.choice(TEXTS) + text[place + random.choice([0, 0, 2, len(text)]) :]


def damaged(text, random):
    if random.random() < 0.1:
        return spliced(text, random)
    card = tomllib.loads(text)
    for key in ("hidden_conditions", "diagnostic_conditions", "extrapolation") * random.randint(0, 1):
        card["hidden"].pop(key, None)  # or nearly every change to a range would contradict them
    part, key = random.choice(list(fields(card)))
    if isinstance(value := part[key], dict) or random.random() < 0.1:
        del part[key]
    elif isinstance(value, list):
        part[key] = random.choice([[], value[:1], value[::-1], value * 2])
    else:
        part[key] = spliced(value, random) if isinstance(value, str) else random.choice(NUMBERS)
    return tomli_w.dumps(card)


def is_playable(text, path):
    path.write_text(text, encoding="utf-8")
    try:
        twins = worlds.load_worlds(path)
    except DataError:
        return False
    for world in twins:
        rng, family = np.random.default_rng(0), world.family
        oracle = Oracle(world, noise_levels(family, 0.1), rng)
        for setup in family.domain.fixed_design(2):
            readings = oracle.measure(setup, [readout.name for readout in world.card.public.readouts])["measurements"]
            assert np.isfinite(list(readings.values())).all()
        assert worlds.HiddenTest.drawn(world, rng).errors(world.law) == (0, 0)
        worlds.HiddenTest.beyond(world, rng)
    return True


@pytest.mark.parametrize(("texts", "count"), [(LAWS, 200), ([DECAY], 30)], ids=["laws", "system"])
def test_a_damaged_card_is_refused_or_playable(texts, count, tmp_path):
    random = Random(0)
    played = {is_playable(damaged(random.choice(texts), random), tmp_path / "card.toml") for _ in range(count)}
    assert played == {True, False}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("resolution = 0.25", "resolution = 1e-320", "readouts.0.resolution: a number's size"),
        ("resolution = 0.25", "noise = 1e308", "readouts.0.noise: a number's size"),
        ("minimum = 1,", "minimum = -1.7e308,", "controls.0.minimum: a number's size"),
        ("[1, 2, 4]", "[1, 2, 4e300]", "allowed_values.2: a number's size"),
        ("2.71875", "2.7e300", "readings over"),
    ],
)
def test_numbers_that_would_overflow_are_refused(old, new, cause, tmp_path):
    (tmp_path / "card.toml").write_text(LINE.replace(old, new))
    (found,) = worlds.check(tmp_path)
    assert cause in found.problems[0]
