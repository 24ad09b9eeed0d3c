"""Laws as the discovery game's JSON trees: {"outputs": {NAME: NODE}}."""

import math
import sys
from typing import Any

from unsatz_jax.errors import ProgramError
from unsatz_jax.language.expression import Call, Expression, call
from unsatz_jax.language.operators import COMPARISONS, OPERATORS
from unsatz_jax.language.program import Definition, Program, Variable, suggestion

MAX_TREE_NODES, MAX_TREE_DEPTH = 1024, 64
TREE_OPERATORS = {name: op for name, op in OPERATORS.items() if name not in ("cot", "where", *COMPARISONS.values())}


class _Size:
    nodes = 0

    def add(self, depth: int) -> None:
        self.nodes += 1
        if self.nodes > MAX_TREE_NODES:
            raise ProgramError(f"the trees have more than the limit of {MAX_TREE_NODES:,} nodes")
        if depth > MAX_TREE_DEPTH:
            raise ProgramError(f"a tree is deeper than the limit of {MAX_TREE_DEPTH}")


def program_from_tree(tree: object) -> Program:
    """A law whose inputs are the variables that the trees name."""
    if not (isinstance(tree, dict) and list(tree) == ["outputs"] and isinstance(tree["outputs"], dict)):
        raise ProgramError('a predictor is {"outputs": {READOUT: NODE, ...}}, with no other key')
    outputs, size, inputs = tree["outputs"], _Size(), {}

    def read(node: Any, place: str, depth: int) -> Expression:
        size.add(depth)
        if isinstance(node, int | float) and not isinstance(node, bool) and abs(node) <= sys.float_info.max:
            return float(node)
        keys = node.keys() if isinstance(node, dict) else None
        if keys == {"var"} and isinstance(name := node["var"], str):
            if name == "pi" or name in outputs or not name.isidentifier():
                raise ProgramError(f"{place}: {name[:50]!r} is not a control")
            inputs[name] = Variable(name)
            return name
        if not (keys == {"op", "args"} and isinstance(node["op"], str) and isinstance(node["args"], list)):
            raise ProgramError(f'{place}: a node is a finite number, {{"var": NAME}} or {{"op": NAME, "args": [...]}}')
        name, args = node["op"], node["args"]
        if name not in TREE_OPERATORS:
            raise ProgramError(f"{place}: {name[:50]!r} is not an operator.{suggestion(name, TREE_OPERATORS)}")
        if len(args) != arity if (arity := TREE_OPERATORS[name].arity) else len(args) < 2:
            raise ProgramError(f"{place}: {name} takes {arity or '2 or more'} argument(s), not {len(args)}")
        return call(name, *(read(arg, f"{place}.{i}", depth + 1) for i, arg in enumerate(args)))

    if not (outputs and all(isinstance(name, str) and name.isidentifier() for name in outputs)):
        raise ProgramError("outputs needs a tree for each readout, by its name")
    definitions = tuple(Definition(name, read(node, name[:50], 0), is_output=True) for name, node in outputs.items())
    return Program(inputs=tuple(inputs.values()), definitions=definitions)


def program_to_tree(program: Program) -> dict[str, Any]:
    """A law's outputs, with its definitions and values written out. Refuses what trees cannot hold."""
    if program.states or any(parameter.value is None for parameter in program.params):
        raise ProgramError("a tree holds only a law whose parameters all have values")
    known: dict[str, Any] = {"pi": math.pi} | {v.name: v.value for v in program.consts + program.params}
    known |= {definition.name: definition.expression for definition in program.definitions}
    size = _Size()

    def write(node: Expression, depth: int) -> Any:
        while isinstance(node, str) and node in known:
            node = known[node]
        size.add(depth)
        if not isinstance(node, Call):
            return {"var": node} if isinstance(node, str) else node
        if node.operator not in TREE_OPERATORS:
            raise ProgramError(f"trees have no operator {node.operator}")
        return {"op": node.operator, "args": [write(arg, depth + 1) for arg in node.args]}

    return {"outputs": {name: write(name, 0) for name in program.outputs}}
