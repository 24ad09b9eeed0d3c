"""Which column of a table each name in a program means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from unsatz_jax.errors import DataError
from unsatz_jax.language.program import Program, suggestion


def _loosely(header: str) -> str:
    """A header without its case or a unit after it, as in `Conc (mg/L)`."""
    header = " ".join(unicodedata.normalize("NFKC", header).casefold().split())
    if not header.endswith((")", "]")):
        return header
    return re.sub(r"\s*[(\[](?!(sd|se|sem|std|err|error|ci|log\w*|ln)\b).*[)\]]$", "", header)


class Columns:
    """Headers, and the roles that options give them."""

    def __init__(
        self, headers: Iterable[str], time: str | None, by: str | None, weights: str | None, renamed: Mapping[str, str]
    ) -> None:
        self.headers = [header for header in dict.fromkeys(headers) if header]
        self._loose: dict[str, list[str]] = {}
        for header in self.headers:
            self._loose.setdefault(_loosely(header), []).append(header)
        self.time = self.find(time, "--time") if time else self._default_time()
        self.by = self.find(by, "--by") if by else self._nearest("experiment")
        self.weights = self.find(weights, "--weights") if weights else None
        self.renamed = {name: self.find(header, "--map") for name, header in renamed.items()}

    def _nearest(self, name: str) -> str | None:
        if name in self.headers:
            return name
        folded = unicodedata.normalize("NFKC", name).casefold()
        alike = self._loose.get(folded) or self._loose.get(folded.replace("_", " "), [])
        return alike[0] if len(alike) == 1 else None

    def _default_time(self) -> str | None:
        # A capital T is more often a temperature.
        short = [header for header in self._loose.get("t", []) if header.startswith("t")]
        return (
            next((name for name in ("t", "time") if name in self.headers), None)
            or self._nearest("time")
            or next(iter(short), None)
            or next(filter(None, map(self._nearest, ("date", "datetime", "timestamp"))), None)
        )

    def find(self, name: str, option: str) -> str:
        if (header := self._nearest(name)) is None:
            raise DataError(f"{option}: there is no column {name}.{suggestion(name, self.headers)} {self.listing()}")
        return header

    def listing(self) -> str:
        return f"The columns are: {', '.join(self.headers[:40])}."

    def match(self, program: Program) -> dict[str, str]:
        """The column of each input, state and output that has one: by `--map`, by name, or nearly by name."""
        inputs = [variable.name for variable in program.inputs]
        names = [*inputs, *program.predicted]
        reserved = {self.by, self.weights, self.time if program.states else None}
        found = {name: self.renamed[name] for name in names if name in self.renamed}
        for name in names:
            free = name in inputs or (name not in reserved and name not in found.values())
            if name not in found and name in self.headers and free:
                found[name] = name
        for name in names:
            header = None if name in found else self._nearest(name)
            if header is not None and header not in (*reserved, self.time, *found.values()):
                found[name] = header
        if self.time:
            found = dict.fromkeys({"t", "time"}.intersection(inputs), self.time) | found
        return {name: found[name] for name in names if name in found}

    def check_renamed(self, *programs: Program) -> None:
        if not (self.renamed and programs):
            return
        names = sorted({name for p in programs for name in (*p.predicted, *(variable.name for variable in p.inputs))})
        subject = "the program has no" if len(programs) == 1 else "no program has a"
        for name in sorted(self.renamed.keys() - names):
            raise DataError(f"--map: {subject} state, output or input {name}.{suggestion(name, names)}")

    def nothing_to_compare(self, *programs: Program) -> DataError:
        names = list(dict.fromkeys(name for program in programs for name in program.predicted))
        return DataError(
            f"nothing to compare: no column with values is named after {' or '.join(names[:10])}. "
            f"Pass --map {names[0]}=COLUMN. {self.listing()}"
        )

    def predicted(self, program: Program) -> dict[str, str]:
        """The columns that a program predicts and does not also read, with its name for each."""
        found = self.match(program)
        read = {found.get(variable.name) for variable in program.inputs}
        return {found[name]: name for name in program.predicted if name in found and found[name] not in read}
