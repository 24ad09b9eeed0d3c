import random

import numpy as np
import pandas as pd
import pytest
from random_programs import damaged

from unsatz_jax import DataError
from unsatz_jax.data.dataset import Dataset, Target
from unsatz_jax.data.tables import load_table, numbers, write_csv

CLEAN = {"t": [0, 1.5, 3], "x": [0.1, np.nan, -2e-3]}


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    table = load_table(path)
    return {name: numbers(table, name) for name in ("t", "x")}


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0,0.1\n1.5,\n3,-2e-3",
        "\ufefft,x\r\n0,0.1\r\n1.5,NA\r\n3,-0.002\r\n",
        "t;x\n0;0,1\n1,5;#N/A\n3;-0,002\n",
        "```csv\nt,x\n0,0.1\n1.5,\n3,-0.002\n```\n",
        "sep=;\nt;x\n0;0.1\n1.5;\n3;-0.002\n",
        "t\tx\n0\t0,1\n1,5\t\n3\t−2E-3\n",
        't,x\n0,"0,1"\n"1,5",\n3,"-0,002"\n',
        '# t x\n0 0.1\n# a 5" pipe\n1.5 nan\n3 -0.002\n',
        "Lynx, hare, Hudson Bay\nInstrument,Tecan\nWavelength,600\n\nt,x\n0,0.1\n1.5,\n3,-0.002\n",
        "Decay of x\nt x\n0 0,1\n1,5 NA\n3 -0,002\n",
        't,x,note\n0,0.1,"a; b"\n1.5,,"two\nlines; or so"\n3,-0.002,"c; d"\n',
        "# remark\n" * 200 + "t,x\n0,0.1\n1.5,\n3,-0.002\n",
        "t    x\n0    0.1\n1.5  nan\n3    -0.002\n",
        "Counts, spring\n\n t , x ,\n0, 0.1,\n\n,,\n1.5, - ,\n3, -0.002,\n",
        "# made by a logger\nt,x\n(s),(m)\n0,0.1\n1.5\n3,-0.002\n",
        ',t,x,remark\n0,0,0.1,fine\n1,1.5,,"lost, sadly"\n2,3,-0.002,\n',
    ],
)
def test_tables_as_people_save_them_equal_the_clean_one(tmp_path, text):
    np.testing.assert_equal(read(tmp_path, text), {name: np.array(values) for name, values in CLEAN.items()})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x\n0,1\n1,oops\n", "line 3, column x: 'oops'"),
        ("t,x\n0,inf\n", "finite number"),
        pytest.param("t,x\n0," + "1" * 90_000 + "x\n", "finite number", id="endless digits"),
        ('t,x\n0,"1,234"\n1,5\n', "thousands separator"),
        ("t;x\n0;1.234\n1;5,5\n", "thousands separator"),
        ("t,x\n0,1,5\n1,2,5\n", "line 2: there are more cells"),
        ("0,1\n1,2\n", "Put a header"),
        ("t,x,x\n0,1,2\n", "two columns are named x"),
        ("t,x\n2024-01-05,1\n", "Only the time column may hold dates"),
        ("t,x\n08:30,1\n", "Give times as numbers"),
        ("t,x\n", "no rows"),
        ("t x y\n0 1 2\n1   3\n", "line 3 has 2 cells"),
        ('t,x,note\n0,1,ok\n1,2,"odd\n2,3,ok\n', "line 3: a quotation mark"),
        ('t,x,note\n0,"1,200","1,2"\n1,"12,500",x\n', "thousands separator"),
        ("t;x\n0;950\n1;1.200\n", "thousands separator"),
        ("x,t\n1,0\n#DIV/0!,1\n", "line 3, column x"),
        ("t,x\nh,mg/L\n0,1\n", "line 2, column t"),
        ("name,t,x\na,1,2\nb,2,4\nTotal,3,6\n", "line 4 looks like a summary"),
        ("t,x\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "sample name,growth medium,cell count\nblank,water,\nwt,broth,12\n",
        "sample name,growth medium,cell count\nblank,water,lost\nwt,broth,12\n",
        "Plate one\nsample name;growth medium;cell count\nblank;water;\nwt;broth;12\n",
    ],
)
def test_a_row_of_words_is_not_taken_for_the_header(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    assert load_table(tmp_path / "table.csv")["sample name"].tolist() == ["blank", "wt"]


def test_a_damaged_table_raises_only_our_own_error(tmp_path):
    chance, path, refused = random.Random(0), tmp_path / "table.csv", 0
    texts = [
        "experiment,t,x\na,0,1.5\na,1,\nb,0,2\n",
        "Title\nDate;x\n30.01.2024;1,5\n31.01.2024 08:00;2\n",
        "t x\n0 1\n1 2",
    ]
    pieces = [*',;\t|"# \n\r\0-./:(٣²', "NA", "1e999", "2024-02-30", "Jan 2024", "25:61", "Total", "x", "0000", ""]
    for _ in range(600):
        path.write_text(damaged(chance, chance.choice(texts), pieces), encoding="utf-8")
        try:
            dataset = Dataset(path)
            assert np.isfinite(dataset.times).all() and len(dataset.values(dataset.columns.find("x", "--map")))
        except DataError:
            refused += 1
    assert 100 < refused < 550


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_other_formats(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    getattr(pd.DataFrame(CLEAN), {"xlsx": "to_excel", "parquet": "to_parquet"}[suffix])(path, index=False)
    np.testing.assert_equal(numbers(load_table(path), "x"), CLEAN["x"])
    path.write_text("not that format")
    with pytest.raises(DataError, match="cannot read"):
        load_table(path)


def test_a_constant_column_has_no_spread_to_scale_by():
    with pytest.raises(DataError, match="divide the column x by zero"):
        Dataset(pd.DataFrame({"x": [0.1] * 3}), scale="std").cells([Target("x")])


def test_what_is_no_table_is_refused():
    with pytest.raises(DataError, match="a DataFrame or a file, not a dict"):
        load_table(CLEAN)


def test_written_text_stays_text():
    text = write_csv(pd.DataFrame({"id": ["=1+1", "@a", "-3", "plain"], "sse": [-1.5, 0, 1, 2]}), None)
    assert text.split()[1:] == ["'=1+1,-1.5", "'@a,0.0", "-3,1.0", "plain,2.0"]
