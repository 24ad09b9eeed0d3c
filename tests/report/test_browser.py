import shutil

import pytest
from browser import chromium
from run_fixtures import A, B, judged, sat, saved, score, used

from unsatz_jax.episodes.exam.record import Turn
from unsatz_jax.report import report_runs

MARKUP = '</script><!--<script><img class=planted src=x onerror="window.ran=1"><script>window.ran=1</script>$^{$ _é'
PLANTED = "[document.querySelectorAll('.planted').length, document.scripts.length, window.ran ?? 0]"

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    records = [used(0.5), judged(0, 1, "F4", by=MARKUP, quotation=MARKUP)]
    saved(folder / "<i class=planted>", MARKUP, A, "garbled", said=MARKUP, records=records, budget=2)
    saved(folder / "more", MARKUP, B, "outage", said=MARKUP, budget=2)
    for world in (A, B) * 15:
        saved(folder / "more", "plain", world, said="I am sure.", budget=4)
    for world in (A, B):
        saved(folder / "more", "plain", world, "wrong", budget=2)
    fields = {"ceiling": score(0.7), "references": {MARKUP: score(0.3)}, "mutations": (MARKUP,)}
    sat(folder / "exam", MARKUP, 0.2, None, 0.4, observations=MARKUP, turns=[Turn(5, "C", "agent", MARKUP)], **fields)
    report_runs(folder, folder / "report.html", floor="none")
    return folder / "report.html"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def text(tab, selector):
    return tab.value(f"[...document.querySelectorAll('{selector}')].map((found) => found.textContent)")


def test_every_section_renders_with_no_request_and_no_error(tab, page):
    tab.open(page)
    assert text(tab, "h2") == ["Leaderboard", "Success against budget", "ENSO exams", "Turn by turn"]
    assert {"Success", "Episodes, and each player's mean", "Score over checkpoints"} <= set(text(tab, "figcaption"))
    assert tab.value("[...document.images].every((image) => image.naturalWidth > 0)")
    assert text(tab, "#count") == ["1–25 of 35"]
    requests = [event["request"]["url"] for event in tab.heard("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert not tab.heard("Log.entryAdded") + tab.heard("Runtime.exceptionThrown")


@pytest.mark.parametrize(("number", "times"), [(1, 2), (2, 1), (3, 8)])
def test_an_agents_markup_stays_text(tab, page, number, times):
    tab.open(page)
    tab.value(f"location.hash = 'read-{number}'")
    tab.until("document.querySelector('dialog[open]')")
    assert text(tab, "#story-title")[0].endswith(MARKUP)
    assert text(tab, "#blocks dd").count(MARKUP) >= times
    assert any(cell.endswith(MARKUP) for cell in text(tab, ".ranking td"))
    assert tab.value(PLANTED) == [0, 2, 0]


def test_the_policy_stops_markup_that_did_get_in(tab, page, tmp_path):
    (tmp_path / "broken.html").write_text(page.read_text().replace("<nav>", MARKUP.replace("<!--<script>", "")))
    tab.open(tmp_path / "broken.html")
    assert tab.value(PLANTED) == [1, 3, 0]
    assert [event["blockedReason"] for event in tab.heard("Network.loadingFailed")] == ["csp"]


def test_episodes_are_found_and_read_by_keyboard(tab, page):
    tab.open(page)
    tab.value("document.getElementById('search').focus()")
    tab.call("Input.insertText", text="ORIGINAL budget 2")
    assert text(tab, "#listed .outcome") == ["invalid action", "failed"]
    tab.press("Tab")
    tab.press("Tab")
    tab.press("Enter")
    tab.until("document.querySelector('dialog[open]')")
    assert text(tab, "#story-title") == ["line:original · plain"]
    assert text(tab, "#blocks h4")[1:] == ["Task: A gauge", "Turn 1: experiment · VALID", "Turn 2: final · ACCEPTED"]
    assert {"x = 2, n = 4", "21.75 s"} <= set(text(tab, "#blocks dd"))
    tab.value("document.getElementById('before').focus()")
    tab.press("Enter")
    tab.until("document.getElementById('story-terms').textContent.startsWith('invalid action')")
    tab.press("Escape")
    tab.until("document.activeElement.id === 'link-3'")
    tab.press("Enter")
    tab.until("document.querySelector('dialog[open]')")


def test_the_list_turns_its_pages_and_filters(tab, page):
    tab.open(page)
    tab.value("for (const _ of [1, 2]) document.getElementById('later').click()")
    assert text(tab, "#count") == ["26–35 of 35"]
    tab.value("outcome.value = 'outage'; outcome.dispatchEvent(new Event('input', {bubbles: true}))")
    assert text(tab, "#listed td")[:4] == ["line:counterfactual", MARKUP, "outage ", "–"]
    assert text(tab, "#count") == ["1–1 of 1"]


def test_a_phone_does_not_scroll_sideways(tab, page):
    tab.open(page, width=360)
    tab.value("document.querySelectorAll('details').forEach((one) => { one.open = true })")
    assert tab.value("document.documentElement.scrollWidth") <= 360
