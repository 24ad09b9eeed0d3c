"""Pairs of laws whose answers are known from textbooks."""

import pytest

from unsatz_jax import parse
from unsatz_jax.language.equivalence import equivalent

REAL = "input x, y, z"
POSITIVE = "input x, y, z in [0.1, 10]"
UNIT = "input x, y, z in [0, 1]"
SMALL = "input x, y, z in [0.05, 0.7]"
PENDULUM = "input L in [0.2, 2], m in [0.05, 1]"
COUNTERFACTUAL = (
    "2.0064092925890407*(2.0064092925890407*sqrt(L)*(m/0.2)^0.25/2.0064092925890407)^1.2"
    "*(1 + 0.2*((L - 0.2)/1.8)*((m - 0.05)/0.95))"
)


def compare(inputs, first, second, **options):
    return equivalent(parse(f"{inputs}; output f = {first}"), parse(f"{inputs}; output f = {second}"), **options)


def pairs(table):
    return [(inputs, *line.split(" ~ ")) for inputs, lines in table.items() for line in lines]


IDENTITIES = {
    REAL: [
        "sqrt(x) ~ x^0.5",
        "exp(x)*exp(y) ~ exp(x + y)",
        "sin(x)^2 + cos(x)^2 ~ 1",
        "0.1*3*x ~ 0.3*x",
        "(x + y)^3 ~ x^3 + 3*x^2*y + 3*x*y^2 + y^3",
        "(x + 1e13 + 1) - 1e13 ~ x + 1",
        "1/(x - 1) - 1/(x + 1) ~ 2/(x^2 - 1)",
        "2^(-x/60) ~ exp(-x*log(2)/60)",
        "0.5^(x/60) ~ exp(-0.011552453009332421*x)",
        "1/(1 + exp(-x)) ~ (1 + tanh(x/2))/2",
        "cosh(x)^2 - sinh(x)^2 ~ 1",
        "tanh(x + y) ~ (tanh(x) + tanh(y))/(1 + tanh(x)*tanh(y))",
        "atanh(tanh(x)) ~ x",
        "sinh(asinh(x)) ~ x",
        "asinh(sinh(x)) ~ x",
        "asinh(-x) ~ -asinh(x)",
        "log(1 + exp(x)) ~ x + log1p(exp(-x))",
        "log(exp(x)) ~ x",
        "log(x^2) ~ 2*log(abs(x))",
        "log(x^3) ~ 3*log(x)",
        "log10(x) ~ log2(x)/log2(10)",
        "hypot(x, y, z) ~ sqrt(x^2 + y^2 + z^2)",
        "cbrt(x)^3 ~ x",
        "cbrt(x^3) ~ x",
        "sqrt(x^2) ~ abs(x)",
        "sqrt(x^2 + 2*x + 1) ~ abs(x + 1)",
        "sqrt(1 - cos(x)^2) ~ abs(sin(x))",
        "sin(2*x) ~ 2*sin(x)*cos(x)",
        "cos(3*x) ~ 4*cos(x)^3 - 3*cos(x)",
        "sin(x + y) ~ sin(x)*cos(y) + cos(x)*sin(y)",
        "sin(x + pi/2) ~ cos(x)",
        "sin(x + 2*pi) ~ sin(x)",
        "sin(x) + cos(x) ~ sqrt(2)*sin(x + pi/4)",
        "tan(x)*cos(x) ~ sin(x)",
        "1 + tan(x)^2 ~ 1/cos(x)^2",
        "tan(2*x) ~ 2*tan(x)/(1 - tan(x)^2)",
        "cot(x) ~ 1/tan(x)",
        "sin(atan(x)) ~ x/sqrt(1 + x^2)",
        "cos(asin(x)) ~ sqrt(1 - x^2)",
        "exp(sin(x)^2)*exp(cos(x)^2) ~ exp(1)",
        "erf(-x) + 1 ~ erfc(x)",
        "max(0, x) ~ x*step(x)",
        "max(x, y) + min(x, y) ~ x + y",
        "max(x, y) ~ where(x < y, y, x)",
        "max(x, max(y, z)) ~ max(max(x, y), z)",
        "min(max(x, 0), 1) ~ max(min(x, 1), 0)",
        "where(x < 0, 0, where(x > 1, 1, x)) ~ min(max(x, 0), 1)",
        "abs(x) ~ x*sign(x)",
        "abs(x*y) ~ abs(x)*abs(y)",
        "abs(x - y) ~ max(x - y, y - x)",
        "where(x >= 1, 1, 0) ~ 1 - step(1 - x)",
        "where(x > 0, sqrt(x), 0) ~ sqrt(max(x, 0))",
        "where(x == 0, 1, sin(x)/x) ~ where(x != 0, sin(x)/x, 1)",
        "sqrt(max(x, 0))^2 ~ max(x, 0)",
        "ceil(x) ~ -floor(-x)",
        "floor(x + 2) ~ floor(x) + 2",
        "x^y ~ power(x, y)",
        "(x + y + z + 1)^500*2 ~ (1 + x + y + z)^499*(2*x + 2*y + 2*z + 2)",
    ],
    POSITIVE: [
        "abs(x) ~ x",
        "x/x ~ 1",
        "x^y ~ exp(y*log(x))",
        "(x*y)^z ~ x^z*y^z",
        "(x^y)^z ~ x^(y*z)",
        "(x^0.3)^1.7 ~ x^0.51",
        "cbrt(x) ~ x^0.3333333333333333",
        "log(x*y/z) ~ log(x) + log(y) - log(z)",
        "log(x^2 + 3*x + 2) ~ log(x + 1) + log(x + 2)",
        "2*pi*sqrt(x/9.80665) ~ 2.0064092925890407*sqrt(x)",
        "1/(1/x + 1/y) ~ x*y/(x + y)",
        "x^y/(z^y + x^y) ~ 1/(1 + (z/x)^y)",
        "1/(sqrt(x + 1) + sqrt(x)) ~ sqrt(x + 1) - sqrt(x)",
        "exp(x/(1 + x)) ~ exp(1 - 1/(1 + x))",
        "(1 + x)^1.5 ~ (1 + x)*sqrt(x + 1)",
        "atan(x) + atan(1/x) ~ pi/2",
        "atan2(y, x) ~ atan(y/x)",
        "acosh(x + 1) ~ log(x + 1 + sqrt(x^2 + 2*x))",
        "abs(x^2 - x + 1) ~ x^2 - x + 1",
        "max(x, 11) ~ 11",
        "1/(exp(x) - 1) ~ exp(-x)/(-expm1(-x))",
    ],
    UNIT: [
        "abs(1 - x^2) ~ 1 - x^2",
        "x^(1 + y) ~ x*x^y",
        "sqrt(1 - x^2) ~ sqrt(1 - x)*sqrt(1 + x)",
        "abs(sin(pi*x)) ~ sin(pi*x)",
        "asin(x) + acos(x) ~ pi/2",
        "asin(sin(x)) ~ x",
        "abs(x - x^2) ~ x*(1 - x)",
    ],
    SMALL: [
        "tan(x + y) ~ (tan(x) + tan(y))/(1 - tan(x)*tan(y))",
        "tan(x/2) ~ sin(x)/(1 + cos(x))",
        "asin(x) ~ atan(x/sqrt(1 - x^2))",
        "atan(tan(x)) ~ x",
        "sqrt((1 - cos(x))/2) ~ sin(x/2)",
        "floor(x + 2) ~ 2",
        "acos(cos(3*x))^2 ~ 9*x^2",
        "asin(sin(x))*atan(tan(-y)) ~ -x*y",
        "1/(2*sin(x/2))^4 ~ 1/(4*(1 - cos(x))^2)",
        "(1/(2*sin(x/2))^4)^0.8 ~ 2^-3.2*sin(x/2)^-3.2",
        "(1/(2*sin(x/2))^4)^0.8 ~ (2 - 2*cos(x))^-1.6",
    ],
    PENDULUM: [
        f"{COUNTERFACTUAL} ~ {2.0064092925890407 / 0.2**0.3!r}*L^0.6*m^0.3*(1 + (L - 0.2)*(m - 0.05)/8.55)",
        "0.2 + 1.8*((L - 0.2)/1.8)^2 ~ (L^2 - 0.4*L + 0.4)/1.8",
        "((L - 0.2)/1.8)^(1 + abs(m)/2) ~ (L - 0.2)/1.8*((L - 0.2)/1.8)^(0.5*m)",
        "((L - 0.2)/1.8)^1.5 ~ (L - 0.2)*sqrt(L - 0.2)*0.4140866624999611",
        "30*((20 + 800*m*2^(-L/60))/30)^1.2 ~ 30^-0.2*20^1.2*(1 + 40*m*exp(-L*log(2)/60))^1.2",
        "3*(max(0, 4*L - 2.28)/3)^0.8 ~ 3^0.2*step(L - 0.57)*abs(4*L - 2.28)^0.8",
        "7*(80*m*L/(1 + L)/7)^0.8 ~ 7^0.2*(80*m)^0.8/(1 + 1/L)^0.8",
    ],
}

DIFFERENCES = {
    REAL: [
        "abs(x) ~ x",
        "x/x ~ 1",
        "sqrt(x)^2 ~ x",
        "exp(log(x)) ~ x",
        "log(x^2) ~ 2*log(x)",
        "sqrt(x*y) ~ sqrt(x)*sqrt(y)",
        "cbrt(x) ~ x^(1/3)",
        "0*log(x) ~ 0",
        "(x^2 - 1)/(x - 1) ~ x + 1",
        "(3*x - 1.11)/(x - 0.37) ~ 3",
        "step(x) ~ 1 - step(-x)",
        "where(x < 0.3, 1, 2) ~ where(x <= 0.3, 1, 2)",
        "round(x) ~ floor(x + 0.5)",
        "asin(sin(x)) ~ x",
        "atan2(y, x) ~ atan(y/x)",
        "min(x, 1e15) ~ x",
        "((1 + 1e-13)*x - x)*1e13 ~ 0",
        "x + exp(-1e8*(x - 123.456)^2) ~ x",
    ],
    POSITIVE: [
        "x + 1e-6*x^2 ~ x",
        "2.5*x + 1e-30*x^2 ~ 2.5*x",
        "2.0064092925890407*sqrt(x) + 1e-18*y ~ 2.0064092925890407*sqrt(x)",
        "1.000000001*x ~ x",
        "x^1.000000001 ~ x",
        "x + where(abs(x - 4.2) < 0.05, 1e-3, 0) ~ x",
        "x + step(x - 4.2)*step(4.2000001 - x) ~ x",
        "x + max(0, 1e-10 - (x^2 - 7)^2) ~ x",
        "x + max(0, 1e-8 - (x - 3.3)^2 - (y - 7.1)^2 - (z - 0.9)^2) ~ x",
        "x + step(1e-6 - abs(x*y - 7.3)) ~ x",
        "x + step(sin(x) - 0.9999999) ~ x",
        "floor(x + 1e-7) ~ floor(x)",
        "floor(x + 0.3) ~ floor(x + 0.30003)",
        "x*y ~ x*y + 1e-9*z",
    ],
    "input x in [0, 0.1]": [
        "sin(x) ~ x - x^3/6 + x^5/120 - x^7/5040 + x^9/362880",
        "step(x) ~ 1",
        "x^x ~ exp(x*log(x))",
    ],
    "input x in [999999, 1000001]": ["(x - 1e6)^2 + 0.1 ~ (x - 1e6)^2"],
}

SAME_FORMS = {
    PENDULUM: [
        "2.01*sqrt(L) ~ 2*pi*sqrt(L/9.81)",
        "2.01*L^0.499 ~ 2*pi*sqrt(L/9.81)",
        "79.8*m*L/(0.99 + L) ~ 80*m*L/(1 + L)",
        "83*m*L/(0.96 + L) ~ 80*m/(1 + 1/L)",
        f"3.25*L^0.6*m^0.3*(1 + 0.199*(L - 0.2)/1.8*(m - 0.05)/0.95) ~ {COUNTERFACTUAL}",
        f"L^0.601*m^0.299*(3.255 - 0.019*L - 0.076*m + 0.38*L*m) ~ {COUNTERFACTUAL}",
        "20.3 + 797*m*exp(-0.0116*L) ~ 20 + 800*m*2^(-L/60)",
        "max(0, 4.13*L - 2.27) ~ (4.135667696*L - 2.28)*step(4.135667696*L - 2.28)",
        "where(L > 0.55, 2.99*m, 0) ~ 3*m*step(4.135667696*L - 2.28)",
        "0.414*(L - 0.201)^1.499 + m ~ m + ((L - 0.2)/1.8)^1.5",
        "(L - 1)*(L + 1.01) ~ (1 + L)*(L - 1)",
        "3 + (L + 1.04)^3.01 ~ (1 + L)^3 + 3",
        "0.83*sin(0.51*L + 0.157) ~ 0.82*sin(0.507*L) + 0.13*cos(0.507*L)",
        "7.5*m/sin(L/2.01)^4 ~ 120*m/(2*sin(L/2))^4",
        "7.5*m/sin(0.499*L)^3.99 ~ 120*m/(2*sin(L/2))^4",
        "1/(1 + exp(-2.01*(L - 1))) ~ exp(2*L)/(7.4 + exp(2*L))",
        "5.7*m*(L^3.99 - 0.0001) ~ 5.67*m*L^4 - 5.67e-4*m",
    ]
}

OTHER_FORMS = {
    PENDULUM: [
        "2.2*sqrt(L) ~ 2*sqrt(L)",
        "2*L^0.55 ~ 2*sqrt(L)",
        "-2*L ~ 2*L",
        "L - L^3/6 + L^5/120 ~ sin(L)",
        "2*sqrt(L) + 1e-6 ~ 2*sqrt(L)",
        "2*sqrt(L)*m^0.001 ~ 2*sqrt(L)",
        "80*L/(1.2 + L) ~ 80*L/(1 + L)",
        "exp(-1.1*L) ~ exp(-L)",
        "2*m ~ 2*L",
        "max(0, L - 1) ~ max(0, 1 - L)",
        f"3.25*L^0.6*m^0.3 ~ {COUNTERFACTUAL}",
    ]
}


@pytest.mark.parametrize(("inputs", "first", "second"), pairs(IDENTITIES))
def test_identities_are_proved(inputs, first, second):
    for result in (compare(inputs, first, second), compare(inputs, second, first)):
        assert (result.verdict, result.same_form, result.witness) == ("equivalent", True, None), result.reason


@pytest.mark.parametrize(("inputs", "first", "second"), pairs(DIFFERENCES))
def test_differences_have_a_witness_in_the_range(inputs, first, second):
    bounds = {variable.name: variable.bounds for variable in parse(f"{inputs}; output f = 0").inputs}
    for result in (compare(inputs, first, second), compare(inputs, second, first)):
        assert result.verdict == "not_equivalent", result.reason
        assert all(bounds[name][0] <= value <= bounds[name][1] for name, value in result.witness.items())


@pytest.mark.parametrize(("inputs", "first", "second"), pairs(SAME_FORMS))
def test_fitted_constants_keep_the_form(inputs, first, second):
    for result in (compare(inputs, first, second), compare(inputs, second, first)):
        assert (result.verdict, result.same_form) == ("not_equivalent", True)
    assert not compare(inputs, first, second, tolerance=1e-5).same_form


@pytest.mark.parametrize(("inputs", "first", "second"), pairs(OTHER_FORMS))
def test_other_forms(inputs, first, second):
    for result in (compare(inputs, first, second), compare(inputs, second, first)):
        assert (result.verdict, result.same_form) == ("not_equivalent", False)
