"""The manual's commands and Python, and the shell examples, run on small planted files."""

import codecs
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

from jgalign.io.vectors import Table, write_table
from tests.planted import clustered, copy_of, language, parallel

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
SOURCE = clustered(1, 300, 16)
TARGET, TRUTH = copy_of(SOURCE)
TEXT = language(1, lines=1000, words=200)[0]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    english = ["house", "king", *(f"e{row}" for row in range(298))]
    french = [chr(0x4E00 + 7 * row) for row in range(300)]
    for name in ("en.vec", "more-english.vec", "wiki.en.vec"):
        write_table(name, Table(english, SOURCE))
    write_table("fr.vec", Table([french[row] for row in TRUTH.argsort()], TARGET))
    write_table("gaussians.npz", Table(english, SOURCE, np.ones((300, 1))))
    ids = [f"doc{row}" for row in range(300)]
    write_table("old.parquet", Table(ids, SOURCE))
    write_table("sample.parquet", Table(ids[:200], TARGET[TRUTH[:200]]))
    pairs = [
        [
            " ".join(english[ord(word[0]) - 97] for word in left),
            " ".join(french[(ord(word) - 0x4E00) // 97] for word in right),
        ]
        for left, right in parallel(0)[0]
    ]
    corpus = [" ||| ".join(pair) for pair in pairs]
    texts = {
        "corpus.txt": corpus,
        "new.txt": corpus,
        "corpus.en": [left for left, _ in pairs],
        "corpus.fr": [right for _, right in pairs],
        "english.txt": [left for left, _ in pairs] * 6,
        "en.txt": TEXT.splitlines(),
        "fr.txt": codecs.encode(TEXT, "rot13").splitlines(),
        "en-labels.txt": SOURCE[:, :4].argmax(axis=1),
        "fr-labels.txt": SOURCE[TRUTH.argsort(), :4].argmax(axis=1),
        "gold.txt": ["0-0"],
        "list.txt": english[:3],
        "test.txt": [f"{left} {right}" for left, right in zip(english, french, strict=True)],
        "pairs.txt": [f"{left} {right}" for left, right in zip(english[:200], french, strict=False)],
        "positive.txt": ["house e1"],
        "negative.txt": ["king e2"],
        **dict.fromkeys(["men.txt", "simlex.txt"], ("house king 1", "e1 e2 2", "e1 e3 3")),
    }
    for name, lines in texts.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


def run_commands(run, script):
    for line in re.findall("^jgalign (.*)", script, re.MULTILINE):
        command, _, out = line.partition(" > ")
        status, output, errors = run(*shlex.split(command, comments=True))
        assert status == 0, (line, errors)
        if out:
            Path(shlex.split(out)[0]).write_text(output, "utf-8")


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.long] * (page.name == "scale.md")) for page in PAGES],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run_and_its_links_lead_somewhere(run, page):
    text, names = page.read_text("utf-8"), {"source": SOURCE, "target": TARGET}
    for kind, code in BLOCK.findall(text):
        if kind == "python":
            exec(code, names)
        else:
            run_commands(run, code)
    for name in re.findall(r"\]\((?!https://)([^#)]+)", re.sub("```.*?```", "", text, flags=re.DOTALL)):
        assert (page.parent / name).exists()


def test_the_reference_is_that_of_the_present_docstrings():
    built = "\n".join(runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]())
    assert built == (ROOT / "docs/reference.md").read_text("utf-8"), "run make reference"


def run_example(run, name, *arguments):
    script = (ROOT / "examples" / name).read_text()
    run_commands(run, re.sub(r"\$(\d)", lambda found: arguments[int(found[1]) - 1], script))


def test_text_to_translations_runs(run):
    run_example(run, "text_to_translations.sh", "en.txt", "fr.txt", "out")
    pairs = [line.split()[:2] for line in Path("out/sure.tsv").read_text().splitlines()]
    assert sum(codecs.encode(left, "rot13") == right for left, right in pairs) == len(pairs) > 150


@pytest.mark.parametrize("name", ["lexicon_seeds_alignment.sh", "vectors_guide_links.sh"])
def test_the_bridges_run(run, name):
    run_example(run, name, "corpus.txt", "en.vec", "fr.vec", "out")
    assert Path("out/links.txt").read_text().count("\n") == 150
