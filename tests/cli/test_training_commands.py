import json

import numpy as np
import pytest

from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, read_table, write_table
from jgalign.mapping import Mapping, SpaceMap, sphere_map
from jgalign.workflows import runs
from tests.planted import covariances, gaussians_of, normal, rotation, unit

pytestmark = pytest.mark.slow
TRAIN = ("train", "text.txt", "--dimension", 8, "--epochs", 4, "--subsampling", 0)


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    lines = (" ".join(f"{'ab'[line % 2]}{word}" for word in random.integers(8, size=12)) for line in range(600))
    (tmp_path / "text.txt").write_text("\n".join(lines))


def test_an_interrupted_run_resumes_to_the_same_result(run, tmp_path, monkeypatch):
    status, _, errors = run(*TRAIN, "--out", "whole.npz")
    assert status == 0
    assert "words a second" in errors
    save = runs.write_checkpoint

    def save_then_interrupt(path, name, chunks, state):
        save(path, name, chunks, state)
        if chunks == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(runs, "write_checkpoint", save_then_interrupt)
    assert run(*TRAIN, "--out", "cut.npz", "--checkpoint-seconds", 0)[0] == 130
    assert not (tmp_path / "cut.npz").exists()
    assert "with no --margin --seed 0;" in run(*TRAIN, "--out", "cut.npz", "--seed", 1, "--margin", 2)[2]
    assert "with --spelling 1.0;" in run(*TRAIN, "--out", "cut.npz", "--spelling", 0)[2]
    assert "with other text" in run(*TRAIN, "--out", "cut.npz", "--max-words", 9)[2]
    assert "resuming" in run(*TRAIN, "--out", "cut.npz")[2]
    whole, cut = read_table("whole.npz"), read_table("cut.npz")
    np.testing.assert_allclose(cut.vectors, whole.vectors, atol=1e-5)
    np.testing.assert_allclose(cut.variances, whole.variances, atol=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"text.txt", "whole.npz", "cut.npz"}


def test_a_folder_is_one_corpus_and_what_is_left_out_is_counted(run, tmp_path):
    (tmp_path / "texts/more").mkdir(parents=True)
    (tmp_path / "texts/.hidden").write_bytes(b"\xff")
    (tmp_path / "texts/more/b.txt").write_text("rare words a0")
    (tmp_path / "text.txt").rename(tmp_path / "texts/a.txt")
    for more in ((), ("--overwrite",)):
        facts = json.loads(run("train", "texts", *TRAIN[2:], "--out", "texts/g.npz", "--json", *more)[1])
        assert (facts["words"], facts["tokens"], facts["tokens_left_out"]) == (16, 7203, 2)


def test_raw_text_trains_as_its_words_in_lower_case(run, tmp_path):
    lines = (tmp_path / "text.txt").read_text().splitlines()
    (tmp_path / "raw.txt").write_text("".join(f"{line.capitalize()}。日本国王!\r\n" for line in lines), "utf-8")
    (tmp_path / "text.txt").write_text("".join(f"{line} 。 日本 国王 !\n" for line in lines), "utf-8")
    run(*TRAIN, "--out", "a.npz")
    run("train", "raw.txt", *TRAIN[2:], "--raw", "--out", "b.npz")
    np.testing.assert_equal(read_table("a.npz")[:3], read_table("b.npz")[:3])


def test_the_paper_preset_fine_tunes_words_seen_over_100_times(run, tmp_path):
    with open("text.txt", "a") as file:
        file.write(" often" * 101 + " seldom" * 100)
    first = Table(["a0", "b0", "absent"], normal(0, 3, 6))
    write_table("first.vec", first)
    assert (
        "2 of them from --init"
        in run("train", "text.txt", "--preset", "paper", "--init", "first.vec", "--out", "g.npz")[1]
    )
    table = read_table("g.npz")
    assert (table.words[-1], table.variances.shape) == ("often", (17, 6))
    assert unit(table.vectors[table.rows()["a0"]]) @ unit(first.vectors[0]) > 0.95


def test_similarity_and_entailment(run, tmp_path):
    means = np.array([[1, 0], [1, 0.2], [1, 1], [-1, 1]])
    write_table("g.npz", Table(["dog", "animal", "cat", "car"], means, np.array([[1], [3], [1], [1]])))
    (tmp_path / "sim.txt").write_text(
        "word1\tword2\tPOS\tscore\nDog\tanimal\tN\t9\ndog\tcat\tN\t5\ndog\tcar\tN\t1\nx\ty\tN\t2\n"
    )
    (tmp_path / "yes.txt").write_text("dog-n\tanimal-n\n")
    (tmp_path / "no.txt").write_text("animal-n\tdog-n\n")
    arguments = "evaluate", "g.npz", "--similarity", "sim.txt", "--entailment", "yes.txt", "no.txt"
    report = json.loads(run(*arguments, "--json")[1])
    assert (report["sim.txt"]["known"], report["sim.txt"]["spearman"]["cosine"]) == (3, 1)
    precision = report["entailment"]["average_precision"]
    assert (precision["kl"], precision["cosine"]) == (1, 0.5)
    assert "3 of 4 pairs" in run(*arguments)[1]


def test_apply_exact_writes_whole_covariances(run):
    gaussians = gaussians_of("diagonal", 0)
    turn = SpaceMap.affine(rotation(0, 3), sphere_map(gaussians.mean).centre)
    write_mapping("mapping.npz", Mapping(turn, turn))
    write_table("g.npz", Table(list("abcdef"), *gaussians))
    assert run("apply", "mapping.npz", "g.npz", "--side", "source", "--exact", "--out", "exact.npz")[0] == 0
    expected = turn.matrix.T @ covariances(gaussians) @ turn.matrix
    np.testing.assert_allclose(covariances(read_table("exact.npz").arrays()), expected, atol=1e-5)
    assert run("translate", "exact.npz", "exact.npz", "c", "--criterion", "wasserstein")[1].startswith("c\tc\t")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train text.txt --out g.vec", "must end in .npz"),
        ("train text.txt --out g.npz --preset paper", "needs --init"),
        ("train text.txt --out g.npz --min-count 9999 --quiet", "fewer than two"),
        ("train text.txt --out g.npz --rate nan", "at least 0"),
        ("evaluate text.txt", "takes SRC TGT LEXICON"),
    ],
)
def test_bad_input_gets_status_2_and_one_line(run, tmp_path, arguments, message):
    status, _, errors = run(*arguments.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["text.txt"]
