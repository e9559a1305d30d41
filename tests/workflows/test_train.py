import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest

import jgalign
from jgalign.io.vectors import Table, read_table, write_table
from jgalign.workflows import run_settings
from tests.planted import normal

STORED = Path(__file__).parents[1] / "stored"
# The shapes are those of tests/cli/test_training_commands.py, so the compiled code is shared.
WORDS = np.random.default_rng(0).integers(8, size=(600, 12))
SENTENCES = [[f"{'ab'[line % 2]}{word}" for word in words] for line, words in enumerate(WORDS)]
LINES = list(map(" ".join, SENTENCES))


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("\n".join(LINES))


def test_the_command_and_the_function_agree_on_every_form_of_the_text(run):
    facts = json.loads(run("train", "text.txt", "--dimension", 8, "--out", "g.npz", "--json")[1])
    for corpus in (LINES, iter(SENTENCES), "text.txt", [Path("text.txt")]):
        trained = jgalign.train(corpus, dimension=8)
        np.testing.assert_equal(trained.table(), read_table("g.npz"))
    assert (trained.epochs, trained.tokens) == (facts["epochs"], 7200)


@pytest.mark.slow
def test_they_agree_on_the_papers_preset_with_a_setting_changed(run):
    first = Table(["a0", "b0"], normal(0, 2, 6))
    write_table("first.npz", first)
    run("train", "text.txt", "--preset", "paper", "--init", "first.npz", "--rate", 0.1, "--out", "g.npz")
    trained = jgalign.train(LINES, preset="paper", init=dict(zip(*first[:2], strict=True)), rate=0.1)
    np.testing.assert_equal(trained.table(), read_table("g.npz"))
    assert (trained.initialised, trained.epochs, trained.min_count) == (2, 3, 101)


def test_an_interrupted_call_resumes_from_a_checkpoint_whose_settings_are_json():
    def interrupt(stage, done, total):
        if (stage, done) == ("epoch", 3):
            raise KeyboardInterrupt

    options, stages = {"dimension": 8, "epochs": np.int64(4), "checkpoint": "new/state"}, []
    with pytest.raises(KeyboardInterrupt):
        jgalign.train(LINES, **options, checkpoint_seconds=0, progress=interrupt)
    with np.load("new/state") as stored:
        settings = json.loads(str(stored["run"]))
    assert (settings["epochs"], settings["covariance"], settings["margin"]) == (4, "spherical", None)
    with pytest.raises(ValueError, match="from a run with --window 5;"):
        jgalign.train(LINES, **options, window=2)
    resumed = jgalign.train(LINES, **options, progress=lambda stage, *_: stages.append(stage))
    assert "resuming state after 50% of its training" in stages
    np.testing.assert_equal(resumed.table(), jgalign.train(LINES, dimension=8, epochs=4).table())


def test_a_checkpoint_of_version_1_resumes_and_names_its_settings():
    lines = lzma.decompress((STORED / "lexicon-text.txt.xz").read_bytes()).decode().splitlines()
    shutil.copy(STORED / "lexicon-side-1.npz", "state")
    with pytest.raises(ValueError, match=r"from a run with --rate 0\.2 --epochs 8;"):
        jgalign.train(lines, dimension=16, epochs=9, rate=0.1, checkpoint="state")
    trained = jgalign.train(lines, dimension=16, epochs=8, checkpoint="state")
    with np.load("state") as stored:
        np.testing.assert_allclose(trained.embedding.variance, np.exp(stored["state_0"][:, 16:]), rtol=1e-5)
    shutil.copy(STORED / "checkpoint-1.npz", "state")
    with pytest.raises(ValueError, match="another kind of run"):
        jgalign.train(lines, dimension=16, epochs=8, checkpoint="state")


def test_version_1_left_out_a_spelling_weight_of_0():
    stored = "('abc', 'def', (6, 'kl', 'diagonal', 3, 32, 0.05, 0.06, 2.0, 8.0, 0.2, 5.0), 3, 0.0001, 7)"
    assert run_settings.training_from_version_1(stored) == {
        **{"text": "abc", "init": "def", "dimension": 6, "energy": "kl", "covariance": "diagonal", "window": 3},
        **{"negatives": 32, "rate": 0.05, "variance_rate": 0.06, "margin": 2, "max_length": 8, "min_variance": 0.2},
        **{"max_variance": 5, "epochs": 3, "subsampling": 1e-4, "seed": 7, "spelling": 0},
    }


@pytest.mark.parametrize(
    ("corpus", "options", "message"),
    [
        ("a b\nc d", {}, "splitlines"),
        (["text.txt"], {}, "Path objects"),
        ([[1, 2]], {}, "corpus, line 1: expected"),
        ([], {}, "fewer than two"),
        (LINES, {"epochs": 0}, "epochs must be"),
        (LINES, {"rate": -1}, "rate must be"),
        (LINES, {"covariance": "round"}, "covariance must be"),
        (LINES, {"init": {"a0": [1, 2], "b0": [1]}}, "all of one length"),
        (LINES, {"checkpoint": "text.txt/state"}, "cannot write"),
    ],
)
def test_bad_input_is_named(corpus, options, message):
    with pytest.raises(ValueError, match=message):
        jgalign.train(corpus, **options)
