import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import clustered, copy_of

ODD = "<script>alert(1)</script>$x^$\x01"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_convert_loses_nothing_unless_told_to(run):
    write_table("a.npz", Table(["new york", "cat"], np.eye(2), np.ones((2, 1))))
    assert json.loads(run("convert", "a.npz", "a.safetensors.gz", "--json")[1])["words"] == 2
    assert read_table("a.safetensors.gz").gaussian
    assert "--means-only" in run("convert", "a.npz", "a.vec")[2]
    assert "--underscores" in run("convert", "a.npz", "a.vec", "--means-only")[2]
    assert run("convert", "a.npz", "a.vec", "--means-only", "--underscores")[0] == 0
    assert Path("a.vec").read_text() == "2 2\nnew_york 1.0 0.0\ncat 0.0 1.0\n"
    Path("a.words.txt").write_text("mine")
    assert "already exists" in run("convert", "a.vec", "a.npy")[2]
    assert "is an input" in run("convert", "a.vec", "a.vec", "--overwrite")[2]


@pytest.mark.slow
@pytest.mark.parametrize("related", [True, False])
def test_the_report_is_one_page_whose_words_stay_text(run, related):
    x, words = clustered(1, 300, 16), [f"{row} {ODD}" for row in range(300)]
    y, truth = copy_of(x) if related else (clustered(2, 300, 16), np.arange(300))
    write_table("a.npz", Table(words, x, np.ones((300, 1))))
    write_table("b.npz", Table([words[row] for row in truth.argsort()], y))
    Path("test").write_text("".join(f"{word}\t{word}\n" for word in words))
    status, output, _ = run(
        "align", "a.npz", "b.npz", "--out", "out", "--html", "--test", "test", "--json", "--max-starts", 4
    )
    page = Path("out/report.html").read_text()
    assert (status, json.loads(output)["verdict"] == "aligned", "is 100.0%" in page) == (
        0 if related else 3,
        related,
        related,
    )
    assert f"decided is <b>{json.loads(output)['rule']}</b>" in page
    assert "&lt;script&gt;" in page
    assert not re.search("<script|https?:", page)
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall('base64,(.*?)"', page)]
    assert len(pictures) == 3
    assert "<script>alert(1)</script>$" in "".join(pictures[0].itertext())
    if related:
        assert (read_table("out/tgt.npz").words[truth[0]], read_table("out/src.vec").words[0]) == (words[0], f"0_{ODD}")


def test_links_draws_a_pair_and_prints_json(run):
    Path("text").write_text("a b ||| a b\n\n$x^$ <b> ||| $x^$ <b>\n")
    status, output, _ = run("links", "text", "--draw", "pair.svg", "--line", 3, "--json")
    assert (status, [[link[:2] for link in json.loads(line)] for line in output.splitlines()][1:]) == (
        0,
        [[], [[0, 0], [1, 1]]],
    )
    assert {"$x^$", "<b>"} <= set(ElementTree.parse("pair.svg").getroot().itertext())
    assert "line 2: has no pair" in run("links", "text", "--draw", "none.svg", "--line", 2)[2]
