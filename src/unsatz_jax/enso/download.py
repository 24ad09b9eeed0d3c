"""Downloading the observations that the paper's grader uses."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

lazy import pooch
lazy import requests

from unsatz_jax.data.files import PathLike, needing, reporting
from unsatz_jax.enso.sources import PAPER_FILES, default_folder, is_authentic
from unsatz_jax.errors import DataError

_TIMEOUT, _CHUNK = 30, 2**20  # seconds, and bytes
PAPER_URL = (
    "https://raw.githubusercontent.com/ylzhang2447/SciExam-ENSO-code/"
    "7af609e808b788952f75113b9c1f3f451d5b5471/dataset/grader_obs"
)
CREDIT = (
    "Data: Zhang, Liu, Xiu, Zou, Kuang, Wang and Liu, SciExam for ENSO (arXiv:2610.10513), "
    "github.com/ylzhang2447/SciExam-ENSO-code, licensed under CC BY 4.0."
)


@dataclass(frozen=True)
class Fetched:
    folder: str
    url: str
    files: dict[str, str]  # "downloaded", "replaced" or "present"
    credit: str = CREDIT

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        use = "by default" if Path(self.folder) == default_folder() else f"with --obs {self.folder}"
        lines = [f"{state:<11}{name}" for name, state in self.files.items()]
        return "\n".join([*lines, f"All hashes match in {self.folder}. Commands read it {use}.", self.credit])


def fetch(folder: PathLike | None = None, *, url: str | None = None) -> Fetched:
    """Download whichever of the authors' five files the folder lacks, from their repository or a mirror at `url`."""
    folder = default_folder() if folder is None else Path(folder)
    url = (url or PAPER_URL).rstrip("/")
    if not url.lower().startswith(("http://", "https://")):
        raise DataError(f"--url takes the http or https address of a folder, not {url!r}")
    with reporting("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        files = {
            path.name: "downloaded" if not path.exists() else "present" if is_authentic(path) else "replaced"
            for path in map(folder.joinpath, PAPER_FILES)
        }
        if wanted := [name for name, state in files.items() if state != "present"]:
            with needing("enso", "downloading"):
                import pooch
                import requests

            pooch.get_logger().setLevel("WARNING")
            with requests.Session() as session:  # so that one connection serves all
                for name in wanted:
                    _download(session, f"{url}/{name}", folder / name)
    return Fetched(str(folder), url, files)


def _download(session: requests.Session, url: str, path: Path) -> None:
    """pooch moves a download into place only once its hash matches."""

    def save(url: str, draft: str, _: Any) -> None:
        with session.get(url, timeout=_TIMEOUT, stream=True) as reply, Path(draft).open("wb") as file:
            reply.raise_for_status()
            file.writelines(reply.iter_content(_CHUNK))

    try:
        pooch.retrieve(url, PAPER_FILES[path.name], path.name, path.parent, downloader=save)
    except requests.ConnectionError, requests.Timeout:
        cause = "the server cannot be reached. Check the network"
    except requests.RequestException as error:
        reply = error.response
        cause = str(error) if reply is None else f"the server answered {reply.status_code} {reply.reason}"
    except ValueError:
        cause = "what arrived does not have the SHA-256 of the authors' file, and was discarded"
    else:
        return
    raise DataError(
        f"cannot download {url}: {cause}. The files already in {path.parent} are kept. "
        "Try again, name a mirror with --url, or use --obs twin for a synthetic record."
    )
