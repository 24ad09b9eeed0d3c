from types import SimpleNamespace

import pytest

from unsatz_jax.worlds.curation.numerals import numerals
from unsatz_jax.worlds.curation.packet import packet_of
from unsatz_jax.worlds.curation.relation import Given, anchor_problems


@pytest.mark.parametrize(
    ("text", "stated", "absent"),
    [
        (r"$k = 1.5\times10^{-3}$", [1.5e-3], [1.5, 10, -3, 3, 1e-3]),
        (r"$1.5 \cdot 10^4$ and $2\,\times\,10^{- 2}$", [15000, 0.02], [1.5, 2, 4]),
        ("2.5 × 10⁻⁴, 3 x 10^5 or 4*10**-2", [2.5e-4, 3e5, 0.04], [2.5, 3, 4]),
        (r"about $10^{-6}$ or $-10^3$", [1e-6, -1000], [10, 6, -6, 1000]),
        (r"\num{6.2e-4} and \SI{3E+2}{K}", [6.2e-4, 300], [6.2, 3, 2]),
        ("a slope of −0.42", [-0.42], [0.42, 42, -0.4]),
        (r"$b = -\,7$, $c=$ $-$8, $d \approx -9$", [-7, -8, -9], [7, 8, 9]),
        ("1.0 -2.0 3.0", [1, -2, 3], [2]),
        ("y = 5 - 0.3x", [5, 0.3], [-0.3]),
        ("10--20, 30–40 and $50$-$60$", [10, 20, 30, 40, 50, 60], [-20, -40, -60]),
        ("1.23(4)", [1.23], [4, 1.234, 1.2, 23]),
        (r"1.23(4)(5)\times10^{2} and 7.1(2)e3", [123, 7100], [1.23, 4, 5, 7.1]),
        (r"$(1.5 \pm 0.2)\times 10^{-3}$", [1.5e-3], [1.5, 0.2, 2e-4]),
        (r"$(-1.5 \pm 0.2)\times 10^{3}$", [-1500], [1500]),
        (r"$4.4^{+0.3}_{-0.2}\times10^{2}$ and $5.5_{-0.6}^{+0.7}$", [440, 5.5], [4.4, 0.3, 0.2, -0.2, 0.7]),
        (r"12\% and 7 percent and \SI{3}{\percent}", [0.12, 0.07, 0.03], [12, 7, 3]),
        ("10–20%", [0.1, 0.2], [10, 20]),
        ("118.52 and 2500", [118.52, 2500], [18.5, 118.5, 118, 52, 250, 500]),
        (r"1,500 and 2\,400 and 3{,}300.5", [1500, 2400, 3300.5], [1, 500, 2, 400, 300.5]),
        (r"[10,100] and \{50,200,400\}", [10, 100, 50, 200, 400], [10100, 200400]),
        (r"0{,}25 and .5 and 6.", [0.25, 0.5, 6], [25, 5]),
        (r"CO$_2$, H2O, $x_{31}$, m$^3$, s⁻¹, v1.7.4, 9.8.6", [], [2, 31, 3, -1, 1.7, 7.4, 4, 9.8, 6]),
        (r"Eq.~(7), Fig. 8, \cite{x19} \ref{eq:5} \label{12}", [], [7, 8, 19, 5, 12]),
        (r"$v^{0.72} h^{-1.25}$", [0.72, -1.25], [1.25]),
        (r"$\alpha\approx3.5$, $T\sim300$K", [3.5, 300], []),
        (r"$(2-5)\times10^{3}$", [2000, 5000], [2, 5]),
        (r"$\mathbf{1.5}\times{10}^{-3}$, 2 × 10<sup>4</sup> and 7×10−5", [1.5e-3, 2e4, 7e-5], [1.5, 2, 7, 10, 4, 5]),
        (r"within $\pm 1.6$", [1.6, -1.6], []),
        ("1e999 and " + "9" * 500, [], [1, 999, 9]),
    ],
)
def test_a_number_is_read_whole(text, stated, absent):
    found = list(numerals(text))
    assert [value for value in stated + absent if any(numeral.states(value) for numeral in found)] == stated


def test_a_percentage_keeps_its_number_where_the_unit_is_percent():
    (numeral,) = numerals(r"$(12 \pm 1)\%$")
    assert numeral.states(12, percent=True) and not numeral.states(0.12, percent=True)


def test_a_formula_may_use_whole_exponents_and_bare_fractions():
    found = list(numerals(r"\frac34 x^5 - y²"))
    assert [size for size in (3, 4, 5, -2, 34) if any(numeral.has_size(size) for numeral in found)] == [3, 4, 5, -2]


@pytest.mark.parametrize(
    ("value", "line", "supported"), [(1.5e-3, 1, True), (1.5, 1, False), (1e-3, 2, False), (4, 2, True)]
)
def test_an_anchor_cannot_cut_a_number_in_two(value, line, supported):
    packet = packet_of({"a.tex": "$k = 1.5\n\\times10^{-3}$ for 4 foams"})
    given = Given(name="k", description="Rate", unit="1", value=value, anchors=[[line, line]])
    assert list(anchor_problems(SimpleNamespace(facts=[("k", given)]), packet)) == [
        f"k: lines {line}-{line} do not state {value}"
    ] * (not supported)
