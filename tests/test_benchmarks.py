import json

import pytest

from benchmarks import accelerator, sweep
from benchmarks.data import Pair
from jgalign.io.vectors import Table
from tests.planted import clustered, copy_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]


@pytest.mark.long
def test_the_accelerator_benchmark_runs_small_and_its_methods_agree(capsys):
    accelerator.main(["--small"])
    _, paper, _, default = map(json.loads, capsys.readouterr().out.splitlines())
    assert paper["agreement_with_baseline"] > 0.95
    assert default["agreement_with_cpu"] > 0.95
    assert default["share_aligned"] == 1


@pytest.mark.long
def test_the_sweep_benchmark_resumes(tmp_path, capsys):
    x = clustered(1, 300, 16)
    y, truth = copy_of(x)
    pair = Pair(Table([], x), Table([], y), {}, {row: [truth[row]] for row in range(50)})
    for seeds in (2, 4):
        sweep.run_all(pair, "planted", [(seed, (500.0, 0.05, 1.0)) for seed in range(seeds)], 2, tmp_path)
    assert [run["seed"] for run in json.loads((tmp_path / "sweep.json").read_text())["runs"]] == [0, 1, 2, 3]
    assert "| 4 | 100% (51% to 100%) | 100.0 ± 0.0 |" in capsys.readouterr().out
