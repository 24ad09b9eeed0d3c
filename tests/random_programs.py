"""Seeded random expressions over every function of the language."""

from unsatz_jax.language.operators import COMPARISONS, FUNCTIONS, OPERATORS

_CALLABLE = sorted(FUNCTIONS)


def expression(random, names, depth):
    def inner():
        return expression(random, names, depth - 1)

    toss = random.random()
    if depth == 0 or toss < 0.1:
        return random.choice(names) if random.random() < 0.75 else str(random.choice([0.5, 2, 3, 1.25, 0.3]))
    if toss < 0.55:
        text = inner() + "".join(f" {random.choice('+-*/*+')} {inner()}" for _ in range(random.randint(1, 2)))
        return f"({text})" if random.random() < 0.7 else text
    if toss < 0.62:
        return f"-{inner()}"
    if toss < 0.7:
        return f"({inner()})^{random.choice(['2', '3', '-2', '0.5', '1.7', '7', names[0]])}"
    name = random.choice(_CALLABLE)
    if name == "where":
        return f"where({inner()} {random.choice(list(COMPARISONS))} {inner()}, {inner()}, {inner()})"
    arity = OPERATORS[FUNCTIONS[name]].arity or random.randint(2, 3)
    return f"{name}({', '.join(inner() for _ in range(arity))})"


def law(random):
    return (
        f"input x; param a = {random.uniform(0.2, 0.9)}, b = {random.uniform(1.1, 2)}; const c = -0.7\n"
        f"output y = {expression(random, ['a', 'b', 'c', 'x', 'shared'], 3)}\n"
        f"shared = {expression(random, ['a', 'b', 'x'], 1)}"
    )


def damaged(random, text, pieces):
    """The text with a few of the pieces written over it."""
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(pieces) + text[at + random.randint(0, 4) :]
    return text
