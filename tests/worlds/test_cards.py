import pytest
from game_fixtures import DECAY, LINE, NOISY, family

from unsatz_jax import DataError, worlds
from unsatz_jax.worlds.catalog import read_card
from unsatz_jax.worlds.checking import problems


def test_every_shipped_card_passes_and_is_named_after_its_file():
    checks = worlds.check()
    assert [found for found in checks if found.problems] == []
    assert [found.card for found in checks] == [world.card.name for world in worlds.load_worlds("all:original")]


@pytest.mark.parametrize("text", [LINE, DECAY, NOISY, LINE.replace('"A count"', '"A count", unit = ""')])
def test_a_sound_card_passes_and_is_written_back_whole(tmp_path, text):
    worlds.write_card(family(text).card, tmp_path / "card.toml")
    assert read_card(tmp_path / "card.toml") == family(text).card
    assert worlds.check(tmp_path)[0].problems == []


@pytest.mark.parametrize(
    ("text", "old", "new", "cause"),
    [
        (LINE, "[hidden]", "[hidden", "not TOML"),
        (LINE, "minimum = 1", "minimun = 1", "public.controls.0.minimun: this key is not known"),
        (LINE, "minimum = 1", 'minimum = "1"', "public.controls.0.minimum"),
        (LINE, "minimum = 1", "minimum = 5", "minimum below a maximum"),
        (LINE, 'name = "n"', 'name = "y"', "used twice"),
        (LINE, 'name = "line"', 'name = "../line"', "name"),
        (LINE, "budget = 5", 'law = "y = x"', "public.law"),
        (LINE, '"A gauge"', '" "', "public.title: this must not be blank"),
        (LINE, 'name = "n"', 'name = "\u00b5"', "so name it \u03bc"),
        (LINE, "y = slope", "const n = 2; y = slope", "n is a control"),
        (LINE, 'unit = "s"', 'unit = ""', "units do not agree"),
        (LINE, "slope*x*n", "slope*x*m", "m is not declared"),
        (LINE, "y = slope", "output z = slope", "readout y is not predicted"),
        (LINE, 'before = "x"', 'before = "slope*x"', "occurs 0 time"),
        (LINE, "_^2/reach", "_^2/rech", "rech is not declared"),
        (LINE, "[s/m]", "[s/cm]", "units do not agree"),
        (LINE, " [s/m]", "", "units do not agree"),
        (LINE, "_^2/reach", "_^2", "counterfactual law, at"),
        (LINE, "_^2/reach", "_^n", "cannot be derived"),
        (LINE, 'unit = "m"', 'unit = "metrez"', "not a unit"),
        (LINE, "_^2/reach", "_^2/(x - reach)", "undefined or infinite at or near x = 1.379"),
        (LINE, "_^2/reach", "1.01*_", "not separated"),
        (LINE, "_^2/reach", "_*(1 + exp(-((x/reach - 2)/0.0001)^2))", "not separated"),
        (LINE, "1.6543, n = 1 }, { x = 2.7891", "1.38, n = 1 }, { x = 1.4", "passes at every hidden condition"),
        (LINE, "x = 2.7891", "x = 4", "hidden_conditions.1: x must be between"),
        (LINE, "{ x = 3, n = 2 }", "{ x = 3, n = 1 }", "do not vary n"),
        (LINE, "A bench.", "It reads slope * x * n.", "gives away `slope*x*n`"),
        (LINE, "A bench.", "Its slope is 2.719.", "gives away the constant 2.719"),
        (LINE, "A bench.", "The length enters squared.", "gives away `The length"),
        (DECAY, "x(0) = x0; ", "", "needs a value at t = 0"),
        (DECAY, "feed - k*x", "feed - k*x^2", "units do not agree"),
        (DECAY, "feed - k*x", "feed + k*x*exp(x/one); const one = 1 [m]", "infinite or undefined"),
        (DECAY, "2*_", "1.01*_", "not separated"),
        (NOISY, "2*_", "1.03*_", "not separated"),
    ],
)
def test_check_names_the_fault_and_such_a_card_cannot_be_played(tmp_path, text, old, new, cause):
    assert old in text
    (tmp_path / "card.toml").write_text(text.replace(old, new))
    assert cause in " ".join(worlds.check(tmp_path / "card.toml")[0].problems)
    with pytest.raises(DataError, match=r"card\.toml"):
        worlds.load_worlds(tmp_path)


def test_the_papers_illustration_replays():
    (pendulum,) = worlds.load_worlds("pendulum:original")
    first = worlds.Mutation(kind="exponent", target="period_s", after="_*(mass_kg/0.2)^0.25")
    law = pendulum.law
    for mutation in (first, *pendulum.card.hidden.mutations[1:]):
        law = worlds.apply_mutation(law, mutation)
    test = worlds.HiddenTest.frozen(pendulum)
    L, m, T0 = test.trials.inputs["length_m"], test.trials.inputs["mass_kg"], 2.0064092925890407
    expected = T0 * (L**0.5 * (m / 0.2) ** 0.25) ** 1.2 * (1 + 0.2 * (L - 0.2) / 1.8 * (m - 0.05) / 0.95)
    assert test.errors(law)[0] == pytest.approx(test.errors_of(expected[None, None]).mean())


def test_a_mutation_can_target_a_noise():
    noisier = family(NOISY, ('before = "k"', 'target = "dW_x"'))
    assert "2*s*dW_x" in str(noisier.counterfactual) and problems(noisier) == []


def test_worlds_are_chosen_by_name():
    assert [w.name for w in worlds.load_worlds("pendulum")] == ["pendulum:original", "pendulum:counterfactual"]
    assert {w.twin for w in worlds.load_worlds("temporal:counterfactual")} == {"counterfactual"}
    with pytest.raises(DataError, match="Did you mean pendulum:counterfactual"):
        worlds.load_worlds("pendulum:counterfactal")
