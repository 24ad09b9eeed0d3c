import pandas as pd

import unsatz_jax as uz

LINE = "input x; param a, b; output y = a + b*x"
TABLE = pd.DataFrame({"x": [0, 1, 2], "<i>y": [1, 3, 5], "<script>": [1, 2, 3]})


def test_a_fit_shows_its_parameters_and_escapes_headers():
    page = uz.fit(LINE, TABLE, rename={"y": "<i>y"})._repr_html_()
    assert ">b</td>" in page and ">2</td>" in page and "&lt;i&gt;y" in page and "&lt;script&gt;" in page


def test_a_ranking_shows_its_leaders_and_escapes_ids():
    ranking = uz.score({"<img>": LINE} | {f"broken {i}": "y <" for i in range(30)}, TABLE, rename={"y": "<i>y"})
    page = ranking._repr_html_()
    assert "&lt;img&gt;" in page and "a=1 b=2" in page and "compared: &lt;i&gt;y" in page
    assert page.count("<tr>") == 31 and "The first 30 of 31 rows." in page and "&lt;script&gt;" in page
    assert "a=1 b=2" in ranking.head(1)._repr_html_() and "<th>mean</th>" in ranking.describe()._repr_html_()


def test_a_verdict_shows_its_witness_and_a_program_its_equations():
    page = uz.equivalent("input x; output y = x", "input x; output y = abs(x)")._repr_html_()
    assert "not_equivalent" in page and "witness: x = -" in page
    assert r"\frac{dx}{dt} &= k_{1} \, x^{2}" in uz.parse("param k₁; x' = k₁·x²")._repr_latex_()
