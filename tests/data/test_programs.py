import json

import pytest

from unsatz_jax import DataError, ProgramError
from unsatz_jax.data.programs import load_entries, load_program


def test_a_damaged_line_gets_an_entry_of_its_own(tmp_path):
    path = tmp_path / "programs.jsonl"
    lines = [json.dumps({"id": 7, "program": "a"}), "", '{"id": "cut', '{"id": "none"}', json.dumps({"program": "b"})]
    path.write_text("\ufeff" + "\r\n".join(lines), encoding="utf-8")
    entries = load_entries(path)
    assert [(entry.id, entry.source, bool(entry.fault)) for entry in entries] == [
        ("7", "a", False),
        ("line 3", "", True),
        ("none", "", True),
        ("line 5", "b", False),
    ]


def test_a_folder_gives_its_programs_even_if_one_is_not_text(tmp_path):
    (tmp_path / "good.uz").write_text("output y = 1")
    (tmp_path / "bad.uz").write_bytes(b"\xff\xfe")
    (tmp_path / "notes.txt").write_text("ignored")
    assert [(entry.id, bool(entry.fault)) for entry in load_entries(tmp_path)] == [("bad", True), ("good", False)]


def test_programs_as_windows_editors_name_them(tmp_path):
    for number, name in enumerate(["A.UZ", "b.uz.txt", "c.uz", "c.uz.txt"]):
        (tmp_path / name).write_text(f"output y = {number}")
        assert str(load_program(str(tmp_path / name))) == f"output y = {number}\n"
    assert [entry.id for entry in load_entries(tmp_path)] == ["A", "b", "c.uz", "c.uz.txt"]
    assert [(entry.id, entry.source) for entry in load_entries(tmp_path / "b.uz.txt")] == [("b", "output y = 1")]


def test_a_lone_program_is_a_list_of_one():
    program = load_program("output y = 1")
    assert [(entry.id, entry.source) for entry in load_entries(program)] == [("0", program)]


def test_what_is_no_program_is_refused():
    with pytest.raises(DataError, match="its text or a file, not a list"):
        load_program(["output y = 1"])


def test_errors_name_the_file(tmp_path):
    with pytest.raises(DataError, match=r"cannot read .*absent\.uz"):
        load_program(str(tmp_path / "absent.uz"))
    with pytest.raises(DataError, match="no programs"):
        load_entries(tmp_path)
    (tmp_path / "wrong.uz").write_text("x' = k")
    with pytest.raises(ProgramError, match=r"wrong\.uz: line 1, column 6"):
        load_program(tmp_path / "wrong.uz")
