import json
from pathlib import Path

import numpy as np
import pytest

import jgalign
from jgalign.io.vectors import read_table
from jgalign.workflows import lexicon, runs
from tests.planted import language

pytestmark = pytest.mark.slow
SETTINGS = "--dimension", 16, "--epochs", 16
LEXICON = "lexicon", "a.txt", "b.txt", *SETTINGS


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (first, words), (second, translations) = language(1), language(2)
    Path("a.txt").write_text(first)
    Path("b.txt").write_text(second)
    return dict(zip(words, translations, strict=True))


def entries(folder):
    return [line.split("\t") for line in Path(folder, "lexicon.tsv").read_text().splitlines()]


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_two_texts_give_a_lexicon_and_the_rounds_make_it_better(run, truth):
    status, output, errors = run(*LEXICON, "--out", "out", "--json")
    assert (status, json.loads(output)["verdict"], json.loads(output)["source"]["tokens"]) == (0, "aligned", 36_000)
    assert "round 3 of 3" in errors
    assert names("out") == {"lexicon.tsv", "src.npz", "tgt.npz", "report.json"}
    assert run("translate", "out/src.npz", "out/tgt.npz")[1] == Path("out/lexicon.tsv").read_text()
    assert "already exists" in run(*LEXICON, "--out", "out")[2]
    apart = jgalign.lexicon("a.txt", "b.txt", dimension=16, epochs=16, rounds=0).entries
    after, before = (sum(truth[word] == found for word, found, _ in each) for each in (entries("out"), apart))
    assert after > max(before, 0.3 * len(truth))


def test_the_command_and_the_function_agree(run, truth):
    known = dict(list(truth.items())[:100])
    Path("pairs.txt").write_text("".join(f"{word} {translation}\n" for word, translation in known.items()))
    report = json.loads(run(*LEXICON, "--rounds", 1, "--dictionary", "pairs.txt", "--out", "out", "--json")[1])
    texts = (Path(name).read_text().splitlines() for name in ("a.txt", "b.txt"))
    found = jgalign.lexicon(*texts, dimension=16, epochs=16, rounds=1, dictionary=known)
    assert [[word, translation, f"{chance:.4f}"] for word, translation, chance in found.entries] == entries("out")
    np.testing.assert_equal(found.target.table(), read_table("out/tgt.npz"))
    assert (found.status.verdict, found.known_pairs) == ("aligned", report["dictionary"])


def test_a_run_that_is_cut_in_either_stage_resumes_to_the_same_result(run, monkeypatch):
    run(*LEXICON, "--out", "whole")
    for module, count in ((runs, 5), (lexicon, 1)):

        def save_then_interrupt(path, name, done, state, save=module.write_checkpoint, count=count):
            save(path, name, done, state)
            if done == count:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(module, "write_checkpoint", save_then_interrupt)
            assert run(*LEXICON, "--out", "cut", "--checkpoint-seconds", 0)[0] == 130
    assert names("cut") == {"src.checkpoint", "tgt.checkpoint", "rounds.checkpoint"}
    assert "with --rounds 3;" in run(*LEXICON, "--out", "cut", "--rounds", 2)[2]
    assert "with --seed 0;" in run(*LEXICON, "--out", "cut", "--seed", 2)[2]
    errors = run(*LEXICON, "--out", "cut")[2]
    assert ("epoch" in errors, "round 1" in errors, "round 2" in errors) == (False, False, True)
    assert names("cut") == names("whole")
    np.testing.assert_allclose(*(read_table(f"{each}/tgt.npz").vectors for each in ("cut", "whole")), atol=1e-3)


def test_unrelated_texts_are_not_trained_together_and_lose_nothing(run):
    run(*LEXICON, "--out", "out", "--rounds", 0)
    earlier = {name: Path("out", name).read_bytes() for name in names("out")}
    Path("b.txt").write_text(language(2, meanings=5)[0])
    status, _, errors = run(*LEXICON, "--out", "out", "--overwrite")
    assert (status, "round" in errors, "No lexicon was written" in errors) == (3, False, True)
    assert {name: Path("out", name).read_bytes() for name in earlier} == earlier
    run("train", "b.txt", *SETTINGS, "--out", "b.npz")
    np.testing.assert_allclose(read_table("out/apart-tgt.npz").vectors, read_table("b.npz").vectors, atol=1e-4)
    status, _, errors = run(*LEXICON, "--out", "out", "--overwrite")
    assert (status, "resuming" in errors, "epoch" in errors) == (3, True, False)
    Path("b.txt").write_text(language(2)[0])
    assert run(*LEXICON, "--out", "out", "--overwrite", "--rounds", 0)[0] == 0
    assert names("out") == set(earlier)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.txt absent.txt", "absent.txt"),
        ("a.txt nul.txt", "cannot stand in"),
        ("a.txt b.txt --dictionary pairs.txt", "pairs.txt"),
        ("a.txt b.txt --identical", "shares no word"),
        ("a.txt b.txt --keep-case", "needs --raw"),
    ],
)
def test_bad_input_is_refused_before_any_training(run, arguments, message):
    Path("pairs.txt").write_text("no such\nwords here\n")
    Path("nul.txt").write_text("a b c\n" * 200_000 + "d\0 " * 5)
    status, _, errors = run("lexicon", *arguments.split(), "--out", "out")
    assert (status, message in errors, "epoch" in errors, Path("out").exists()) == (2, True, False, False)
