import json
from pathlib import Path

import pytest

LINKS = [[(0, 0), (1, 2), (2, 3), (3, 4)], [(0, 1), (1, 2), (2, 4)], [(0, 0), (1, 3), (2, 4)]]


@pytest.fixture(autouse=True)
def found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("found").write_text(lines("{i}-{j}"))


def lines(link, start="", first=0):
    return "".join(
        start.format(number) + " ".join(link.format(i=i + first, j=j + first, n=number + 1) for i, j in links) + "\n"
        for number, links in enumerate(LINKS)
    )


def test_sure_and_possible_links_and_unscored_lines_are_counted(run):
    Path("gold").write_text("0-0 1?1 2-2\n\n0-1\n\n")
    Path("found").write_text("9-9\n0-0 1-1:0.5 3-3\n4-4\n0-1\n7-7\n")
    scores = json.loads(run("evaluate", "found", "--gold", "gold", "--skip", 1, "--json")[1])
    assert scores == {"sentences": 3, "unscored": 2, "aer": 37.5, "precision": 60, "recall": pytest.approx(66.6667)}
    assert "only 2 of the 3" in run("evaluate", "found", "--gold", "gold", "--skip", 3)[2]
    assert "2 more lines of links have no gold" in run("evaluate", "found", "--gold", "gold", "--skip", 1)[1]


@pytest.mark.parametrize("gold", [lines("{i}-{j}", "{}\t"), lines("000{n} {i} {j} S 1.0\n{n} 0 {j} P\n", first=1)])
def test_numbered_lines_and_the_shared_tasks_format_read(run, gold):
    Path("gold").write_text(gold)
    assert run("evaluate", "found", "--gold", "gold")[1] == "AER 0.0, precision 100.0, recall 100.0, on 3 sentences\n"


@pytest.mark.parametrize(
    ("name", "text", "option"),
    [
        ("gold", lines("{i}-{j}", first=1), "gold-from-one"),
        ("found", lines("{i}-{j}", first=1), "links-from-one"),
        ("gold", lines("{j}-{i}"), "reverse"),
    ],
)
def test_another_convention_is_refused_until_an_option_settles_it(run, name, text, option):
    Path("gold").write_text(lines("{i}-{j}"))
    Path(name).write_text(text)
    status, _, errors = run("evaluate", "found", "--gold", "gold")
    assert (status, f"pass --{option} " in errors) == (2, True)
    assert run("evaluate", "found", "--gold", "gold", f"--{option}")[1].startswith("AER 0.0")
    assert json.loads(run("evaluate", "found", "--gold", "gold", f"--no-{option}", "--json")[1])["aer"] > 50


def test_gold_that_fits_the_last_lines_is_pointed_out(run):
    Path("gold").write_text(lines("{i}-{j}"))
    Path("found").write_text("0-5\n" * 4 + lines("{i}-{j}"))
    assert "pass --skip 4" in run("evaluate", "found", "--gold", "gold")[2]
