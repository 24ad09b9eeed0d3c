"""What an installation gets."""

import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("unsatz_jax/")}
    files = (file for file in (ROOT / "src" / "unsatz_jax").rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert packed == {file.relative_to(ROOT / "src").as_posix() for file in files}
