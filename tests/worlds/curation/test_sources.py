import gzip
import io
import zipfile

import pytest
from curation_fixtures import paper, tarball

from unsatz_jax.errors import DataError
from unsatz_jax.worlds.card import Source
from unsatz_jax.worlds.curation import archives
from unsatz_jax.worlds.curation.packet import packet_of
from unsatz_jax.worlds.curation.papers import check_unseen, iso_date, papers_in


def packet(folder, name, content):
    (folder / name).write_bytes(content)
    return packet_of(archives.texts_of(folder / name))


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_a_packet_drops_what_tex_does_not_print_and_knows_where_lines_were():
    tex = "50\\% stays\\\\% goes\n\\begin{comment}\n1\n\\end{comment}\n\\iffalse\n2\n\\fi\nlast\n\\end{document}\n3"
    found = packet_of({"a.tex": tex.replace("\n", "\r\n")})
    assert found.text == "FILE 'a.tex'\n1| 50\\% stays\\\\\n2| last\n"
    assert found.origin(1, 2) == "a.tex:1-8"
    assert "50% stays" in packet_of({"a.md": "50% stays"}).text


@pytest.mark.parametrize("pack", [tarball, zipped])
def test_an_archive_is_read_in_memory_with_its_main_file_first(tmp_path, pack):
    files = {"a.tex": "part", "z.tex": paper(), "../up.csv": "1,200", "big.dat": "1\n" * 20_000, "fig.png": "x"}
    found = packet(tmp_path, "2605.00001v1", pack(files))
    assert list(dict.fromkeys(line.file for line in found.lines)) == ["z.tex", "a.tex", "../up.csv"]
    assert found.lines[-1].text == "1, 200" and found.left_out == ("big.dat",)
    assert len(list(tmp_path.iterdir())) == 1 and not (tmp_path.parent / "up.csv").exists()


def test_a_lone_gzipped_file_and_a_pdf_are_read(tmp_path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    assert "0.77" not in (text := packet(tmp_path, "one.gz", gzip.compress(paper().encode())).text) and "18.5" in text
    (figure := Figure()).text(0.1, 0.5, "The rate is 0.015 per second.")
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer := io.BytesIO(), format="pdf")
    assert packet(tmp_path, "a.pdf", buffer.getvalue()).lines[0].text == "The rate is 0.015 per second."


def test_a_folder_is_one_paper_without_its_links(tmp_path):
    (folder := tmp_path / "paper").mkdir()
    (folder / "main.tex").write_text("text")
    (tmp_path / "private.txt").write_text("private")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    assert archives.texts_of(folder) == {"main.tex": "text"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bomb.gz", lambda: gzip.compress(bytes(archives.MAX_BYTES + 1), 1), "at most 64 MiB"),
        ("many.zip", lambda: zipped({f"{i}.tex": "" for i in range(2001)}), "at most 2,000 files"),
        ("cut.tar.gz", lambda: tarball({"a.tex": paper()})[:200], "cannot read cut.tar.gz"),
        ("cut.pdf", lambda: b"%PDF-1.4 and no more", "cannot read cut.pdf"),
        ("long.txt", lambda: b"word " * 90_000, "at most 400,000 characters"),
        ("wide.txt", lambda: "text".encode("utf-16"), "not UTF-8"),
        ("blank.tex", lambda: b"% a comment\n", "no text"),
        ("photo.png", lambda: b"pixels", "not TeX"),
    ],
)
def test_a_bad_paper_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        packet(tmp_path, name, content())


def listed(folder, table):
    (folder / "a.tex").write_text("text")
    (folder / "papers.csv").write_text(table)
    return papers_in(folder, None, folder / "out")


def test_a_table_gives_dates_and_identifiers(tmp_path):
    table = "File;DOI;arXiv;Journal date;preprint_date\na.tex;doi:10.5555/AB;arXiv:2605.10000v2;2026/6/1;2026-05\n"
    (found,) = listed(tmp_path, table)
    dates = {"journal_date": "2026-06-01", "preprint_date": "2026-05-01"}
    assert found.source == Source(doi="10.5555/ab", arxiv="2605.10000v2", **dates)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,preprint_dat\na.tex,2026-01-01", "Did you mean preprint_date"),
        ("file,journal_date\na.tex,01/02/2026", "line 2: '01/02/2026' is not a date"),
        ("file,journal_date\na.tex,2026-02-30", "not a date"),
        ("file,arxiv\na.tex,2605.1234", "not an arXiv identifier"),
        ("file,doi\na.tex,5555", "not a DOI"),
        ("file,title\nb.tex,Foam", "has no paper b.tex"),
        ("file,title\na.tex,Foam\na.tex,Froth", "line 3: each row needs a file of its own"),
        ("doi,title\n10.1/a,Foam", "needs a column file"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, table, message):
    with pytest.raises(DataError, match=message):
        listed(tmp_path, table)


@pytest.mark.parametrize(
    ("journal", "preprint", "strict", "lenient"),
    [
        ("2026-05-01", "2026-05-01", True, True),
        ("2026-05-01", "2026-04-30", False, True),
        ("2026-04-30", "", False, False),
        ("", "2026-05-01", True, True),
        ("", "2026-04-30", False, False),
        ("", "", False, False),
    ],
)
def test_the_cutoff(journal, preprint, strict, lenient):
    def kept(earlier_preprints):
        try:
            check_unseen(Source(journal_date=journal, preprint_date=preprint), cutoff, earlier_preprints)
        except DataError:
            return False
        return True

    cutoff = iso_date("2026-04", last=True)
    assert (kept(False), kept(True)) == (strict, lenient)
