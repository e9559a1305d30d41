import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from jgalign.bitext.similarity import Pieces
from jgalign.io.vectors import Table, write_table
from tests.planted import clustered, normal, rotation

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parent.parent / "examples"


def test_own_scan_translates(capsys):
    runpy.run_path(str(EXAMPLES / "own_scan.py"), run_name="__main__")
    assert "house maison\nnight nuit\nking roi" in capsys.readouterr().out


def test_the_encoder_learns_from_bags(capsys):
    runpy.run_path(str(EXAMPLES / "train_encoder.py"), run_name="__main__")
    before, after = map(float, re.findall("([0-9.]+)%", capsys.readouterr().out))
    assert before < 1
    assert after > 90


def test_an_exported_aligner_runs_from_its_file(capsys, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    runpy.run_path(str(EXAMPLES / "export_aligner.py"), run_name="__main__")
    assert capsys.readouterr().out == "aligned: True, largest gap: 0.00\n"


@pytest.mark.long
def test_an_own_start_aligns_and_foreign_maps_are_judged(capsys):
    runpy.run_path(str(EXAMPLES / "own_start.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert re.findall(r"^(.*?): (\w+):", output, re.MULTILINE) == [
        ("own start", "aligned"),
        ("Procrustes", "aligned"),
        ("the identity", "failed"),
    ]
    assert "house maison\nnight nuit\nking roi" in output


def test_words_that_change_places_have_shifted_most(capsys, monkeypatch, tmp_path):
    x = clustered(0, 500, 24)
    words, y = [f"w{row}" for row in range(500)], x[[3, 1, 2, 0, *range(4, 500)]] @ rotation(0, 24)
    write_table(tmp_path / "a.vec", Table(words, x))
    write_table(tmp_path / "b.vec", Table(words, y))
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "a.vec"), str(tmp_path / "b.vec")])
    runpy.run_path(str(EXAMPLES / "meaning_shift.py"), run_name="__main__")
    assert {line.split()[0] for line in capsys.readouterr().out.splitlines()[:2]} == {"w0", "w3"}


def test_entities_are_carried_over(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", "sentence-transformers/all-MiniLM-L6-v2"])
    runpy.run_path(str(EXAMPLES / "project_entities.py"), run_name="__main__")
    assert "PER Marie Curie\n" in capsys.readouterr().out


@pytest.mark.long
def test_words_whose_states_differ_only_in_covariance_are_found_as_gaussians(capsys, monkeypatch, tmp_path):
    words = [first + second for first in "abcdefghij" for second in "abcdefghij"]
    means, roots = 0.05 * normal(0, 100, 16), normal(1, 100, 16, 16) / 4
    (tmp_path / "text.txt").write_text(f"{' '.join(words)}\n" * 300)

    def planted_encoder(name):
        seed = len(name)
        states = (means + np.einsum("wij,swj->swi", roots, normal(seed, 300, 100, 16))) @ rotation(seed, 16)
        return lambda _: [Pieces(sentence, np.arange(100)) for sentence in states]

    monkeypatch.setattr("jgalign.io.encoder.read_encoder", planted_encoder)
    monkeypatch.setattr("sys.argv", ["", *[str(tmp_path / "text.txt")] * 2])
    runpy.run_path(str(EXAMPLES / "contextual_words.py"), run_name="__main__")
    found = {name: int(share) for name, share in re.findall(r"^(.*): (\d+)%", capsys.readouterr().out, re.MULTILINE)}
    assert found["10 known words, Gaussians"] > found["10 known words, means"] + 20
    assert found["no known word, Gaussians"] > found["no known word, means"] + 20
