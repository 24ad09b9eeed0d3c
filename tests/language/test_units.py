import pytest

from unsatz_jax import ProgramError, parse


@pytest.mark.parametrize(
    "text",
    [
        "input L [m]; const g = 9.81 [m/s^2]; output T [s] = 2*pi*sqrt(L/g)",
        "input m [kg], a [m s^-2]; output F [N] = m*a",
        "param k [1/min]; const room = 20 [°C]; state T [degC]; T' = -k*(T - room); T(0) = 90",
        "t [h]; state c [µM]; param v [umol/L/h], K [uM]; c' = -v*c/(K + c)",
        "input R [J/mol K], T [K], area [m2], flux [W m⁻²], n [-]; output E [J/mol] = R*T*n; output P [W] = area*flux",
        "t [s]; state x [m]; param s [m/s^0.5]; dx = s*dW_x",
        "input x [m]; param a; output y [s] = a*x + 1",
        "input angle [degree], share [%]; output y [1] = sin(angle*pi/180)*exp(share)",
    ],
)
def test_consistent_units_pass_and_print_back(text):
    assert parse(str(parse(text))) == parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input x [m], z [s]; output y = x + z", r"x is in \[m\] but z is in \[s\]"),
        ("input x [mg], z [g]; output y = x + z", "do not agree"),
        ("input x [m]; area = x^2; output y [m] = area", "do not agree"),
        ("input x [m]; output y = exp(x)", "needs a plain number"),
        ("t [h]; param k [1/min]; x' = exp(-k*t)", "needs a plain number"),
        ("t [h]; param k [1/day]; state x [mg]; x' = -k*x", "dx/dt"),
        ("param k [m]; state x [mg]; x' = -k*x", "dx/dt"),
        ("t [s]; state x [m]; param s [m/s]; dx = s*dW_x", "noise of x"),
        ("input x [m], z [s]; output y = where(x < z, 1, 2)", "do not agree"),
        ("input dose [mg]; state x [L]; x' = 0; jump x += dose", "do not agree"),
        ("input x [furlongz]; output y = x", "not a unit"),
        ("input x [J/½]; output y = x", "not a unit"),
        ("input x [" + "m*" * 200 + "m]; output y = x", "limit of 200"),
        ("input x [m^9^9^9^9]; output y = x", "not a unit"),
    ],
)
def test_inconsistent_units_are_refused(text, cause):
    with pytest.raises(ProgramError, match=cause):
        parse(text)
