import math
import random
from contextlib import suppress
from functools import reduce

import pytest

import unsatz_jax as uz
from unsatz_jax.language.expression import evaluate
from unsatz_jax.language.trees import TREE_OPERATORS, program_from_tree, program_to_tree

X = {"var": "x"}


def law(node):
    return program_from_tree({"outputs": {"y": node}})


def nested(depth):
    return reduce(lambda node, _: {"op": "abs", "args": [node]}, range(depth), X)


def test_there_are_the_papers_38_operators():
    assert len(TREE_OPERATORS) == 38


def test_a_tree_means_what_its_text_does():
    tree = {"op": "multiply", "args": [0.3, {"op": "power", "args": [X, 2]}]}
    assert law(tree) == uz.parse("input x; output y = 0.3*x^2")
    written = program_to_tree(uz.parse("input x; const c = 2; param p = 3; half = x/c; output y = pi - p*half"))
    assert evaluate(program_from_tree(written).definitions[0].expression, {"x": 5.0}) == math.pi - 7.5


def test_the_limits_are_inclusive():
    assert law(nested(64)).outputs == law({"op": "add", "args": [X] * 1023}).outputs == ("y",)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (True, "finite number"),
        (math.inf, "finite number"),
        (10**400, "finite number"),
        ("x", "finite number"),
        ({"var": "x", "unit": "m"}, "a node is"),
        ({"param": "a"}, "a node is"),
        ({"var": "y"}, "not a control"),
        ({"var": "pi"}, "not a control"),
        ({"op": "where", "args": [X, X, X]}, "not an operator"),
        ({"op": "add", "args": [X]}, "2 or more"),
        ({"op": "add", "args": [X, {"op": "sin", "args": [X, X]}]}, "y.1: sin takes 1"),
        (nested(65), "deeper"),
        ({"op": "add", "args": [X] * 1024}, "1,024 nodes"),
    ],
)
def test_a_malformed_tree_is_refused(node, cause):
    with pytest.raises(uz.ProgramError, match=cause):
        law(node)


def test_definitions_that_double_are_refused_as_a_tree():
    text = "input x; a0 = x\n" + "".join(f"a{i + 1} = a{i}*a{i}\n" for i in range(60)) + "output y = a60"
    with pytest.raises(uz.ProgramError, match="limit"):
        program_to_tree(uz.parse(text))


def test_a_damaged_tree_raises_only_our_own_error():
    chance, read = random.Random(0), 0
    junk = [None, True, "", "x", "y", "²", [], {}, [[]], math.nan, -(10**400), 2, X, {"var": []}, "add", "power"]

    def spoil(node):
        if chance.random() < 0.06:
            return chance.choice(junk)
        if isinstance(node, dict):
            return {key: spoil(value) for key, value in node.items() if chance.random() > 0.01}
        return [spoil(item) for item in node] if isinstance(node, list) else node

    tree = program_to_tree(uz.parse("input x; output y = 2*sin(x)^2 - 1/x"))
    for _ in range(2000):
        with suppress(uz.ProgramError):
            program = program_from_tree(spoil(tree))
            read += 1
            assert program_from_tree(program_to_tree(program)) == program
    assert 100 < read < 1900
