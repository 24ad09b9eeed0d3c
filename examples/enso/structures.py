"""Seasonal ENSO models with many free parameters, for `unsatz enso tune`. Prints the one that is named.

Each range is centred on its start, and is also the prior that shrinks a weak term.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass

STATES = {"C": ("TC", 0.65), "E": ("TE", 0.9), "H": ("hW", 13), "U": ("u", 0.15), "W": ("tau", 2)}
ANNUAL, HALF_YEARLY = ("c1", "s1"), ("c2", "s2")
PREAMBLE = """state TC, TE in [-8, 8]; state hW in [-150, 150]; state u in [-1.5, 1.5]; state tau in [-20, 20]
C = TC/0.65; E = TE/0.9; H = hW/13; U = u/0.15; W = tau/2
c1 = cos(2*pi*t/12); s1 = sin(2*pi*t/12); c2 = cos(4*pi*t/12); s2 = sin(4*pi*t/12)
# These level off, so that their products cannot run away.
bC = C/sqrt(1 + C^2/9); bE = E/sqrt(1 + E^2/9); bH = H/sqrt(1 + H^2/9)"""


@dataclass(frozen=True)
class Structure:
    """Each field is half the range of a kind of parameter. Zero leaves that kind out."""

    annual: float = 0.15
    half_yearly: float = 0.08
    quadratic: float = 0.06
    seasonal_quadratic: float = 0.04
    cubic: float = 0.03
    multiplicative: float = 0.4

    def __str__(self):
        declared, equations = defaultdict(list), []

        def param(name, reach, start=0, low=None):
            declared[(start - reach, start + reach) if low is None else (low, 0)].append(f"{name} = {start}")
            return name

        def waves(name, reach, cycle):
            return [f"{param(f'{name}_{wave}', reach)}*{wave}" for wave in cycle if reach]

        for row, (v, (state, scale)) in enumerate(STATES.items()):
            sst, pace = v in "CE", 3 if v in "UW" else 1  # currents and winds change faster
            drift = [param(f"{v}_0", 0.2)]
            for w in STATES:
                rate = [param(f"{v}_{w}", 1.5, -0.2 if v == w else 0), *waves(f"{v}_{w}", pace * self.annual, ANNUAL)]
                rate += waves(f"{v}_{w}", pace * self.half_yearly * (sst or v == w), HALF_YEARLY)
                drift.append(f"({' + '.join(rate)})*{w}")
            for a, b in ("CC", "EE", "CE", "EH", "CH") * bool(self.quadratic):
                rate = [param(f"{v}_{a}{b}", pace * self.quadratic)]
                rate += waves(f"{v}_{a}{b}", self.seasonal_quadratic * (sst and a == b), ANNUAL)
                drift.append(f"({' + '.join(rate)})*b{a}*b{b}")
            if self.cubic and v in "CEH":
                drift.append(f"{param(f'{v}_3', 0, low=-2 * self.cubic)}*{v}^3")
            source = v if v in "CEH" else "C"
            size = ["1", *waves(f"m{v}", self.multiplicative, [f"b{source}"])]
            size += waves(f"m{v}", 0.4, ANNUAL + HALF_YEARLY * sst)
            kicks = [f"{param(f'g{v}{w}', 1.5, 0.3 if v == w else 0)}*dW_{w}" for w in list(STATES)[: row + 1]]
            equations += [
                f"f{v} = ({(chr(10) + '      + ').join(drift)})",
                f"m{v} = max({' + '.join(size)}, 0.2)",
                f"d{state} = {scale}*(f{v}*dt + m{v}*({' + '.join(kicks)}))",
            ]
        lines = [
            f"param {', '.join(names[first : first + 6])} in [{low:g}, {high:g}]"
            for (low, high), names in declared.items()
            for first in range(0, len(names), 6)
        ]
        return "\n".join([*lines, PREAMBLE, *equations])


STRUCTURES = {
    "seasonal": Structure(),
    "linear-multiplicative": Structure(quadratic=0, cubic=0),
    "nonlinear-additive": Structure(multiplicative=0),
}

if __name__ == "__main__":
    print(STRUCTURES[sys.argv[1]])
