import re
import runpy
from pathlib import Path

import pytest

from jgalign.io.vectors import Table, write_table
from tests.planted import clustered, rotation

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


def test_an_exported_aligner_runs_from_its_file(capsys):
    runpy.run_path(str(EXAMPLES / "export_aligner.py"), run_name="__main__")
    assert capsys.readouterr().out == "aligned: True, largest gap: 0.00\n"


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
