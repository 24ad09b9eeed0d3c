"""Results in a notebook."""

import re

import pytest
from run_fixtures import A, B, judged, sat, saved

from unsatz_jax.data.llm import Usage
from unsatz_jax.episodes import read_episodes, summarise
from unsatz_jax.episodes.display import Listing
from unsatz_jax.episodes.exam import read_exam
from unsatz_jax.episodes.judging import Judged
from unsatz_jax.report import report_runs
from unsatz_jax.worlds.card import Source
from unsatz_jax.worlds.curation.outcomes import Curation, Outcome

TEXT = "<img src=x>"


@pytest.fixture
def episodes(tmp_path):
    saved(tmp_path / "game", TEXT, A, "wrong", records=[judged(0, 0.5, "F2")])
    saved(tmp_path / "game", TEXT, B, "outage", said=TEXT)
    return read_episodes(tmp_path / "game")


def test_results_are_tables_in_which_text_stays_text(tmp_path, episodes):
    sat(tmp_path / "exam", TEXT, 0.25, 0.125)
    (lost,) = (episode for episode in episodes if episode.outage)
    for result, shown in [
        (episodes, "<td>0.500</td><td>F2</td>"),
        (lost.result, "<td>outage</td>"),
        (Judged(episodes, {}, Usage()), "<td>0.50 of 1</td>"),
        (read_exam(tmp_path / "exam"), "<td>best: checkpoint 1</td><td>0.250</td>"),
        (Curation("cards", None, [Outcome(TEXT, Source(), "rejected", "review", TEXT)], {}, []), "1 rejected."),
        (report_runs(tmp_path, floor="none"), "<th>final composite</th>"),
    ]:
        html = re.sub(' style="[^"]*"', "", result._repr_html_())
        assert shown in html and "&lt;img src=x&gt;" in html and TEXT not in html


def test_lists_are_one_table_of_limited_length(episodes):
    assert summarise(episode.result for episode in episodes)._repr_html_().count("<tr>") == 3
    html = Listing(episodes * 150)._repr_html_()
    assert (html.count("<tr>"), "and 100 more" in html) == (201, True)
