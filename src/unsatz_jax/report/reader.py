"""The part of a page where episodes and exams are read turn by turn. `reader.js` shows what is packed here."""

import base64
import json
from collections.abc import Sequence
from itertools import zip_longest

from unsatz_jax.report.entries import Entry
from unsatz_jax.report.exam_boards import Sitting
from unsatz_jax.report.floor import RUN
from unsatz_jax.report.page import paragraph
from unsatz_jax.report.standings import grouped
from unsatz_jax.report.stories import card_story, exam_story, packed
from unsatz_jax.report.wording import counted, number, terms_title

MOST_PACKED = 30_000_000  # bytes of turns, after compression

_FRAME = """<noscript><p class="notice">Reading the turns needs JavaScript.</p></noscript>
<div id="filters">
<label>Player <select id="player"><option value="">all</option></select></label>
<label>Outcome <select id="outcome"><option value="">all</option></select></label>
<label>World, terms, run or label <input id="search" type="search"></label>
</div>
<div class="wide"><table><thead><tr><th>world</th><th>player</th><th>outcome</th><th>score</th><th>terms</th></tr>
</thead><tbody id="listed"></tbody></table></div>
<p id="pages"><button id="earlier">Previous</button> <button id="later">Next</button>
<span id="count" role="status"></span></p>
<dialog id="story" aria-labelledby="story-title"><header><div><h3 id="story-title"></h3>
<p id="story-terms" class="aside"></p></div><div><button id="before">Previous</button> <button id="after">Next</button>
<button id="close">Close</button></div></header><div id="blocks" tabindex="0" autofocus></div></dialog>"""


def _outcome(entry: Entry) -> str:
    if entry.result.weak_success:
        return "success"
    return "failed" if entry.result.status == "scored" else entry.result.status.replace("_", " ")


def _fitting(stories: Sequence[tuple[str, bytes]]) -> set[int]:
    """The places of the stories that fit into the page. Their players take turns, so that each has a share."""
    kept, room = set(), MOST_PACKED
    for turn in zip_longest(*grouped(range(len(stories)), lambda place: stories[place][0]).values()):
        for place in (place for place in turn if place is not None and len(stories[place][1]) <= room):
            kept.add(place)
            room -= len(stories[place][1])
    return kept


def reader(entries: Sequence[Entry], sittings: Sequence[Sitting]) -> list[str]:
    entries = sorted(entries, key=lambda entry: (entry.run == RUN, entry.floor, entry.player, entry.world.name))
    families = {family: place for place, family in enumerate(dict.fromkeys(entry.world.family for entry in entries))}
    stories = [(one.player, packed(exam_story(one.exam))) for one in sittings]
    stories += [(entry.player, entry.story) for entry in entries]
    # The order is that of the names in reader.js.
    rows: list[list[object]] = [
        [f"exam {one.run}", one.player, one.exam.status.replace("_", " "), "",
         number(one.score.composite if one.score else None), one.exam.variant.observations, one.run, None]
        for one in sittings
    ]  # fmt: skip
    rows += [
        [e.world.name, e.player, _outcome(e), " ".join(e.record.failure_labels),
         number(None if e.record.outage else e.result.ps), terms_title(e.terms), e.run, families[e.world.family]]
        for e in entries
    ]  # fmt: skip
    kept = _fitting(stories)
    for place, row in enumerate(rows):
        row.append(base64.b64encode(stories[place][1]).decode() if place in kept else None)
    cards = [base64.b64encode(packed(card_story(family.card.public))).decode() for family in families]
    # Without a "<", no text can end the element that holds it.
    data = json.dumps({"rows": rows, "cards": cards}, separators=(",", ":")).replace("<", "\\u003c")
    parts = [_FRAME, f'<script type="application/json" id="data">{data}</script>']
    if left := len(rows) - len(kept):
        text = f"The turns of {counted(left, 'episode')} do not fit into one page. Report on fewer runs to read them."
        parts.insert(0, paragraph(text, "notice"))
    return parts
