"""The steps that a paper goes through. One that stops a paper leaves the others going."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from unsatz_jax.analysis.options import private_seed
from unsatz_jax.data.files import reporting, write_text
from unsatz_jax.errors import DataError, UnsatzError
from unsatz_jax.worlds.card import Card, Source
from unsatz_jax.worlds.catalog import write_card
from unsatz_jax.worlds.checking import problems
from unsatz_jax.worlds.curation import prompts
from unsatz_jax.worlds.curation.archives import texts_of
from unsatz_jax.worlds.curation.asking import Question, Role
from unsatz_jax.worlds.curation.compiling import draft, draft_problems
from unsatz_jax.worlds.curation.journals import Journals
from unsatz_jax.worlds.curation.ledger import Ledger, key_of
from unsatz_jax.worlds.curation.outcomes import Outage, Outcome, Status, Step
from unsatz_jax.worlds.curation.packet import Packet, packet_of
from unsatz_jax.worlds.curation.papers import Paper
from unsatz_jax.worlds.curation.relation import Extraction, anchor_problems, read_reply
from unsatz_jax.worlds.curation.review import read_review
from unsatz_jax.worlds.family import Family, World
from unsatz_jax.worlds.generation import paired

LEAST_OBSERVATIONS = 4
_SHOWN_PROBLEMS = 10
_MOST_OUTAGES = 5  # in a row, after which arXiv is left alone
_ASIDE = "set-aside"
Progress = Callable[[int, int, str], None]


@dataclass(frozen=True)
class Pilot:
    """`solves` says whether a player succeeds in a world with a budget of so many observations, or else raises."""

    name: str
    solves: Callable[[World, int], bool]


@dataclass
class Case:
    """A paper on its way. It is open until it has a status."""

    paper: Paper
    step: Step = "census"
    status: Status | None = None
    reason: str = ""
    packet_path: Path | None = None
    card_path: Path | None = None

    @contextmanager
    def judged(self, refused: Status) -> Iterator[None]:
        try:
            yield
        except UnsatzError as error:
            self.status, self.reason = "outage" if isinstance(error, Outage) else refused, " ".join(str(error).split())

    def outcome(self) -> Outcome:
        card, packet = (str(path) if path else None for path in (self.card_path, self.packet_path))
        return Outcome(
            self.paper.name, self.paper.source, self.status or "deferred", self.step, self.reason, card, packet
        )


def _refuse(found: Iterable[str]) -> None:
    for problem in found:
        raise DataError(problem)


@dataclass
class Steps:
    folder: Path
    ledger: Ledger
    extractor: Role
    reviewer: Role
    pilot: Pilot
    seed: int | None
    progress: Progress

    def gather(
        self, cases: list[Case], journals: Journals | None, limit: int, check_dates: Callable[[Source], None]
    ) -> list[tuple[Case, Packet]]:
        read, names, outages = list[tuple[Case, Packet]](), dict[str, str](), 0
        for done, case in enumerate(cases, 1):
            with case.judged("excluded"):
                _refuse(filter(None, [case.paper.flaw]))
                case.step = "window"
                check_dates(case.paper.source)
                case.step = "packet"
                if len(read) >= limit or outages >= _MOST_OUTAGES:
                    case.reason = f"it is beyond the limit of {limit} papers" if len(read) >= limit else "arXiv is down"
                    continue
                if journals:
                    case.paper, case.step = journals.linked(case.paper), "window"
                    check_dates(case.paper.source)
                    case.step = "packet"
                    case.paper = journals.fetched(case.paper)
                assert case.paper.path
                packet = packet_of(texts_of(case.paper.path))
                if (
                    first := names.setdefault(key_of([line.text for line in packet.lines]), case.paper.name)
                ) != case.paper.name:
                    raise DataError(f"it has the same text as {first}")
                case.packet_path = self.folder / "packets" / f"{packet.sha256[:16]}.txt"
                read.append((case, packet))
            if case.step == "packet" and (case.status or case.packet_path):
                outages = outages + 1 if case.status == "outage" else 0
            if case.packet_path:
                write_text(case.packet_path, packet.text)
            self.progress(done, len(cases), "Reading papers")
        return read

    def _extraction(self, case: Case, packet: Packet, text: str) -> Extraction:
        if relation := (extraction := read_reply(Extraction, text)).relation:
            if found := list(islice(anchor_problems(relation, packet), _SHOWN_PROBLEMS)):
                raise DataError("; ".join(found))
            draft(relation, packet, case.paper.source, self.extractor.access.name)
        return extraction

    def extract(self, read: list[tuple[Case, Packet]]) -> list[tuple[Case, Card, Question]]:
        """The cards that compile, each with its question. Compiling comes first, since a review has a price."""
        questions = [
            Question(case.paper.name, prompts.for_extractor(packet), partial(self._extraction, case, packet))
            for case, packet in read
        ]
        self.extractor.put(questions, self.folder / "logs", self.progress)
        drafts = []
        for (case, packet), question in zip(read, questions, strict=True):
            with case.judged("rejected"):
                case.step = "extract"
                extraction = self._extraction(case, packet, self.extractor.answer(question))
                if not (relation := extraction.relation):
                    raise DataError(f"the extractor found no relation: {extraction.reason}")
                case.step = "compile"
                card = draft(relation, packet, case.paper.source, self.extractor.access.name)
                _refuse(draft_problems(card, relation, case.paper.source))
                prompt = prompts.for_reviewer(packet, relation, card)
                drafts.append((case, card, Question(case.paper.name, prompt, partial(read_review, card))))
        return drafts

    def review(self, drafts: list[tuple[Case, Card, Question]]) -> list[tuple[Case, Card]]:
        self.reviewer.put([question for *_, question in drafts], self.folder / "logs", self.progress)
        approved = []
        for case, card, question in drafts:
            with case.judged("rejected"):
                case.step = "review"
                approval = read_review(card, self.reviewer.answer(question)).approval(self.reviewer.access.name)
                approved.append((case, _noting(card, review=approval)))
        return approved

    def _paired(self, card: Card) -> str:
        # Hashed, so that neither the name nor the numbers lead back to the seed.
        secret = key_of(private_seed(self.seed), card.fingerprint)
        card = paired(card, np.random.default_rng(int(secret, 16)))
        _refuse(problems(Family(card)))
        return card.model_dump_json()

    def _is_easy(self, card: Card) -> bool:
        try:
            return bool(self.pilot.solves(Family(card).worlds[0], LEAST_OBSERVATIONS - 1))
        except Exception as error:  # it is the caller's code
            raise Outage(f"the pilot did not finish: {error}") from None

    def finish(self, approved: list[tuple[Case, Card]]) -> None:
        for done, (case, card) in enumerate(approved, 1):
            with case.judged("rejected"):
                case.step, key = "pair", key_of(card.model_dump(), self.seed)
                text = self.ledger.once(key, partial(self._paired, card))
                card = _noting(Card.model_validate_json(text), pilot=self.pilot.name)
                card = card.model_copy(update={"name": f"{card.name}-{key_of(card.model_dump())[:10]}"})
                case.step = "screen"
                if self.ledger.once(key_of(card.fingerprint, self.pilot.name), partial(self._is_easy, card)):
                    raise DataError(f"{self.pilot.name} solves it with fewer than {LEAST_OBSERVATIONS} observations")
                case.status, case.card_path = "accepted", self.folder / f"{card.name}.toml"
            # One that is there may have been edited, or been given its budget.
            if case.card_path and not case.card_path.exists():
                self.ledger.add(f"card {card.name}", value=case.card_path.name, made_from=case.paper.name)
                if (earlier := self.folder / _ASIDE / case.card_path.name).exists():
                    _move(earlier, case.card_path)
                else:
                    write_card(card, case.card_path)
            self.progress(done, len(approved), "Pairing and screening")

    def set_aside(self, cases: list[Case]) -> list[str]:
        """Move away the earlier cards of papers that now have another card or none, so that they are not played."""
        settled = {case.paper.name for case in cases if case.status not in (None, "outage")}
        made = [entry["value"] for entry in self.ledger.entries.values() if entry.get("made_from") in settled]
        stale = {self.folder / name for name in made} - {case.card_path for case in cases}
        return [_move(path, self.folder / _ASIDE / path.name) for path in sorted(stale) if path.exists()]


def _move(path: Path, target: Path) -> str:
    with reporting("write", target):
        target.parent.mkdir(exist_ok=True)
        return str(path.replace(target))


def _noting(card: Card, **facts: object) -> Card:
    assert card.hidden.provenance
    provenance = card.hidden.provenance.model_copy(update=facts)
    return card.model_copy(update={"hidden": card.hidden.model_copy(update={"provenance": provenance})})
