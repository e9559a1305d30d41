import json
import subprocess
import sys

import numpy as np
import pytest

from jgalign.cli import results
from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import clustered, copy_of, normal, unit

SOURCE = Table([f"s{row}" for row in range(300)], clustered(1, 300, 16))
COPY, TRUTH = copy_of(SOURCE.vectors)
TARGET = Table([f"t{row}" for row in TRUTH.argsort()], COPY)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("a.vec", SOURCE)
    write_table("b.npz", TARGET)
    write_table("other.vec", TARGET._replace(vectors=clustered(2, 300, 16)))
    (tmp_path / "pairs.txt").write_text("".join(f"s{row} t{row}\n" for row in range(199)) + "s0 t1\nunknown t0\n")


def report(folder):
    return json.loads((folder / "out/report.json").read_text())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_align_then_evaluate_translate_and_apply(run, tmp_path):
    assert run("align", "a.vec", "b.npz", "--out", "out")[0] == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"src.vec", "tgt.vec", "mapping.npz", "report.json"}
    assert report(tmp_path)["verdict"] == "aligned"

    scores = json.loads(run("evaluate", "out/src.vec", "out/tgt.vec", "pairs.txt", "--json")[1])
    assert (scores["coverage"], scores["csls"]["unknown_left_out"]["P@1"]) == (99.5, 100)
    assert scores["nn"]["unknown_counted_wrong"]["MRR"] == 99.5
    assert "99.5" in run("evaluate", "a.vec", "b.npz", "pairs.txt", "--mapping", "out/mapping.npz")[1]

    status, output, errors = run("translate", "out/src.vec", "out/tgt.vec", "--top", 2, "s5", "nothing")
    assert (status, output.split("\t")[:2], output.count("\n")) == (0, ["s5", "t5"], 2)
    assert "'nothing'" in errors
    lexicon = run("translate", "out/src.vec", "out/tgt.vec", "--reverse")[1].splitlines()
    assert [line.split("\t")[:2] for line in lexicon] == [[word, f"s{word[1:]}"] for word in TARGET.words]

    write_table("few.npz", Table(SOURCE.words[:3], SOURCE.vectors[:3]))
    assert run("apply", "out/mapping.npz", "few.npz", "--side", "source", "--out", "few.vec")[0] == 0
    np.testing.assert_allclose(read_table("few.vec").vectors, read_table("out/src.vec").vectors[:3], atol=1e-5)


def test_a_failure_exits_3_and_leaves_an_unconfirmed_map_that_apply_and_initial_take(run, tmp_path):
    status, _, errors = run("align", "a.vec", "other.vec", "--out", "out")
    assert status == 3
    assert "Try a small dictionary" in errors
    assert "frequen" not in errors
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.json", "unconfirmed-mapping.npz"}
    assert (report(tmp_path)["verdict"], report(tmp_path)["rule"]) in [("uncertain", "clusters"), ("failed", "chance")]
    assert run("apply", "out/unconfirmed-mapping.npz", "a.vec", "--side", "source", "--out", "c.vec")[0] == 0
    assert run("align", "a.vec", "b.npz", "--out", "out", "--initial", "out/unconfirmed-mapping.npz")[0] == 0
    assert not list(tmp_path.glob("out/unconfirmed*"))


def test_only_words_are_told_to_sort_by_frequency(run):
    words = [first + second for first in "abcdefghijklmnopqrst" for second in "abcdefghijklmno"]
    write_table("words.vec", SOURCE._replace(words=words))
    write_table("other.vec", Table([word.upper() for word in words], clustered(2, 300, 16)))
    assert "put the most frequent first" in run("align", "words.vec", "other.vec", "--out", "out")[2]


def test_a_failure_leaves_an_earlier_result_whole_even_with_overwrite(run, tmp_path):
    run("align", "a.vec", "b.npz", "--out", "out")
    before = contents(tmp_path)
    assert run("align", "a.vec", "other.vec", "--out", "out", "--overwrite")[0] == 3
    added = {path.name for path, _ in contents(tmp_path).items() - before.items()}
    assert added == {"unconfirmed-report.json", "unconfirmed-mapping.npz"}
    assert before.items() <= contents(tmp_path).items()


def test_fit_scores_held_out_words_and_apply_maps_into_the_raw_target(run, tmp_path):
    assert run("fit", "a.vec", "b.npz", "--out", "out", "--dictionary", "pairs.txt")[0] == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"src.vec", "tgt.vec", "mapping.npz", "report.json"}
    assert report(tmp_path)["held_out"] == {"words": 39, "P@1": 100, "P@10": 100}
    assert run("apply", "out/mapping.npz", "a.vec", "--side", "source", "--into", "target", "--out", "c.vec")[0] == 0
    np.testing.assert_allclose(read_table("c.vec").vectors, COPY[TRUTH], atol=0.2)
    assert run("fit", "a.vec", "c.vec", "--out", "by-word")[0] == 0
    assert run("fit", "a.vec", "b.npz", "--out", "out", "--dictionary", "pairs.txt")[0] == 2
    assert run("fit", "b.npz", "other.vec", "--out", "unrelated")[0] == 3


def test_an_earlier_result_survives_all_but_overwrite(run, tmp_path, monkeypatch):
    run("align", "a.vec", "b.npz", "--out", "out")
    before = contents(tmp_path)
    assert run("align", "a.vec", "b.npz", "--out", "out")[0] == 2
    assert "is an input" in run("align", "out/src.vec", "b.npz", "--out", "out", "--overwrite")[2]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(results, "write_mapped", interrupt)
    assert run("align", "a.vec", "b.npz", "--out", "out", "--overwrite")[0] == 130
    assert contents(tmp_path) == before


def test_dictionary_and_identical_words_are_counted(run, tmp_path):
    assert run("align", "a.vec", "b.npz", "--out", "out", "--dictionary", "pairs.txt")[0] == 0
    counts = report(tmp_path)["dictionary"]
    assert (counts["pairs"], counts["used"], counts["unknown_source_words"]) == (201, 200, 1)
    write_table("c.vec", TARGET._replace(words=[f"s{w[1:]}" if int(w[1:]) < 200 else w for w in TARGET.words]))
    assert run("align", "a.vec", "c.vec", "--out", "out", "--identical", "--overwrite")[0] == 0
    assert report(tmp_path)["dictionary"] == {"identical": 200, "used": 200}


@pytest.mark.slow
def test_the_paper_preset_refines_gaussians_and_writes_their_variances(run, tmp_path, monkeypatch):
    monkeypatch.setattr("jgalign.alignment.paper.schedule", lambda _: [(500, 30)])
    means = SOURCE.vectors * np.linspace(2, 0.5, 16, dtype="f4")
    variances = np.abs(unit(SOURCE.vectors)) + 0.01
    write_table("a.npz", Table(SOURCE.words, means, variances))
    write_table("c.npz", Table(TARGET.words, copy_of(means)[0], variances[TRUTH.argsort()]))
    assert run("align", "a.npz", "c.npz", "--out", "out", "--preset", "paper")[0] == 0
    assert report(tmp_path)["covariance_refinement"]
    assert read_table("out/src.npz").variances.shape == (300, 16)
    assert run("translate", "out/src.npz", "out/tgt.npz", "s7")[1].startswith("s7\tt7\t")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("align missing.vec b.npz --out new/deep", "missing.vec: No such file"),
        ("align pairs.txt b.npz --out out", "pairs.txt: has no column of vectors or of numbers"),
        ("align a.vec b.npz --out a.vec", "cannot write"),
        ("align a.vec b.npz --out out --identical", "shares no word"),
        ("align a.vec b.npz --out out --preset paper --identical", "default preset"),
        ("align b.npz a.vec --out out --dictionary pairs.txt", "columns swapped"),
        ("align a.vec b.npz --out out --orth", "unrecognized"),
        ("align a.vec b.npz --out out --seed -1", "must be from 0"),
        ("fit a.vec b.npz --out out", "shares no word"),
        ("apply m.npz a.vec --side source --into source --out c.vec", "name the other one"),
        ("translate a.vec b.npz nothing", "no vector for 1 of 1"),
        ("apply b.npz a.vec --side source --out c.vec", "no array named 'format_version'"),
    ],
)
def test_bad_input_gets_status_2_and_one_line_and_writes_nothing(run, tmp_path, arguments, message):
    before = contents(tmp_path)
    status, output, errors = run(*arguments.split())
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert contents(tmp_path) == before


def test_output_is_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write_table("one.vec", Table(["été"], np.ones((1, 2))))
    output = subprocess.check_output([sys.executable, "-m", "jgalign", "translate", "one.vec", "one.vec"])
    assert output.decode().startswith("été\tété\t")


@pytest.mark.slow
@pytest.mark.long
def test_the_demo_translates_real_words():
    output = subprocess.run(
        [sys.executable, "-m", "jgalign", "demo"], capture_output=True, text=True, check=True
    ).stdout
    translations = {line.split()[0]: line.split()[1].rstrip(",") for line in output.splitlines()}
    assert (translations["house"], translations["king"], translations["horse"]) == ("maison", "roi", "cheval")


def test_translations_come_with_their_chance_and_can_be_cut_by_it(run):
    noisy = SOURCE.vectors + 0.5 * normal(0, 300, 16)
    write_table("noisy.vec", Table([f"t{row}" for row in range(300)], noisy))

    def lines(*options):
        return [line.split("\t") for line in run("translate", "a.vec", "noisy.vec", *options)[1].splitlines()]

    every, sure, mutual = lines(), lines("--min-confidence", 0.8), lines("--mutual")
    assert sure == [line for line in every if float(line[2]) >= 0.8] != every
    assert len({line[1] for line in mutual}) == len(mutual) < len(every)
    assert run("translate", "a.vec", "noisy.vec", "--mutual", "--criterion", "csls")[0] == 2
    scores = json.loads(run("evaluate", "a.vec", "noisy.vec", "pairs.txt", "--json")[1])
    right = [word[1:] == found[1:] for word, found, _ in every if int(word[1:]) < 199]
    assert scores["ranked"]["unknown_left_out"]["P@1"] == pytest.approx(100 * sum(right) / 199, abs=0.6)
    assert scores["confidence"][0]["P@1"] == pytest.approx(scores["ranked"]["unknown_left_out"]["P@1"], abs=1e-3)


def test_a_word_that_the_other_side_lacks_has_no_partner(run):
    write_table("most.vec", Table(SOURCE.words[1:], SOURCE.vectors[1:]))
    status, output, errors = run("translate", "a.vec", "most.vec", "s0", "s1")
    assert (status, output) == (0, "s1\ts1\t1.0000\n")
    assert "no partner on the other side for 1 of 2 words: 's0'" in errors


def test_neighbours_are_the_nearest_other_words(run):
    cosines = unit(SOURCE.vectors) @ unit(SOURCE.vectors[7])
    lines = [line.split("\t") for line in run("neighbours", "a.vec", "s7", "--top", 3)[1].splitlines()]
    assert [line[1] for line in lines] == [f"s{row}" for row in np.argsort(-cosines)[1:4]]


def test_translate_says_when_two_files_are_not_aligned(run):
    status, output, errors = run("translate", "a.vec", "other.vec", "--min-confidence", "0.1")
    assert (status, output) == (0, "")
    assert "do not look aligned" in errors
    assert "aligned" not in run("translate", "a.vec", "a.vec")[2]


def test_evaluate_takes_a_zero_row_for_a_word_with_no_vector(run, tmp_path):
    table = read_table("a.vec")
    write_table("half.vec", table._replace(vectors=table.vectors * (np.arange(len(table.words)) % 2)[:, None]))
    (tmp_path / "same.txt").write_text("".join(f"{word}\t{word}\n" for word in table.words[:100]), "utf-8")
    scores = json.loads(run("evaluate", "a.vec", "half.vec", "same.txt", "--json")[1])
    assert (scores["coverage"], scores["nn"]["unknown_left_out"]["P@1"]) == (50, 100)
