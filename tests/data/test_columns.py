import pytest

from unsatz_jax import parse
from unsatz_jax.data.columns import Columns


@pytest.mark.parametrize(
    ("headers", "text", "expected"),
    [
        ("Time (h),Conc (mg/L)", "conc' = 0", {"conc": "Conc (mg/L)"}),
        ("t,T,s", "T' = 0; S' = 0; s' = 0", {"T": "T", "s": "s"}),
        ("t,temp,y", "input T; output y = T", {"y": "y"}),
        ("t,y (sd)", "y' = 0", {}),
        ("t,Drop\nheight（m）", "drop_height' = 0", {"drop_height": "Drop\nheight（m）"}),
        ("t,a b,A_B", "a_b' = 0", {"a_b": "A_B"}),
        ("time,y", "input t; output y = t", {"t": "time", "y": "y"}),
    ],
)
def test_names_match_headers_only_where_that_is_safe(headers, text, expected):
    assert Columns(headers.split(","), None, None, None, {}).match(parse(text)) == expected


@pytest.mark.parametrize(("headers", "time"), [("t (C),time", "time"), ("T,x", None), ("t [s],x", "t [s]")])
def test_the_time_column(headers, time):
    assert Columns(headers.split(","), None, None, None, {}).time == time
