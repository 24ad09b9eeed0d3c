from collections import Counter
from typing import get_args

import pytest
from game_fixtures import DECAY, LINE, NOISY, family

from unsatz_jax import DataError, worlds
from unsatz_jax.worlds.card import MutationKind

LAWS = ["historical", "temporal"]


@pytest.fixture(scope="module")
def generated():
    return list(worlds.generate(80, LAWS, seed=5))


def test_generated_cards_pass_the_checks_from_their_files(generated, tmp_path):
    families = [*generated, *worlds.generate(8, [family(DECAY), family(NOISY)], seed=1)]
    for each in families:
        worlds.write_card(each.card, tmp_path / f"{each.card.name}.toml")
    loaded = {world.card.name: world.law for world in worlds.load_worlds(f"{tmp_path}:counterfactual")}
    assert loaded == {each.card.name: each.counterfactual for each in families}
    assert {each.kind for each in families} == {"law", "ode", "sde"}


def test_they_follow_no_one_template(generated):
    chains = Counter(tuple(mutation.kind for mutation in each.card.hidden.mutations) for each in generated)
    assert {kind for chain in chains for kind in chain} == set(get_args(MutationKind))
    assert len(chains) > 30 and max(chains.values()) < 16


def test_a_seed_repeats_and_no_seed_does_not(generated):
    assert [each.card for each in worlds.generate(5, LAWS, seed=5)] == [each.card for each in generated[:5]]
    laws = [each.counterfactual for _ in range(2) for each in worlds.generate(10, family(LINE))]
    assert len(set(laws)) == 20


def test_the_public_part_is_the_bases_but_for_its_measured_budget(generated):
    for each in generated:
        (base,) = worlds.load_worlds(f"{each.card.name.rpartition('-')[0]}:original")
        assert each.card.public == base.card.public.model_copy(update={"budget": 32}) and each.original == base.law


def test_generating_needs_a_base():
    with pytest.raises(DataError, match="no families"):
        worlds.generate(1, [])


def test_a_base_that_cannot_be_separated_is_an_error():
    blunt = family(LINE, ("relative_tolerance = 0.1", "absolute_tolerances = { y = 1e6 }"))
    with pytest.raises(DataError, match="no mutation of line"):
        next(worlds.generate(1, blunt, seed=0))
