"""An earlier release wrote these checkpoints. It had one text as both sides, and was interrupted after a round."""

import lzma
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from jgalign.workflows import lexicon, runs

STORED = Path(__file__).parents[1] / "stored"
SIDE, ROUNDS = STORED / "lexicon-side-1.npz", STORED / "lexicon-rounds-1.npz"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n\r\n"])
def test_the_checkpoints_of_lexicon_resume_whole(run, tmp_path, monkeypatch, line_end):
    text, out, restored = tmp_path / "text.txt", tmp_path / "out", []
    text.write_bytes(lzma.decompress((STORED / "lexicon-text.txt.xz").read_bytes()).replace(b"\n", line_end))
    out.mkdir()
    for path, name in ((SIDE, "src"), (SIDE, "tgt"), (ROUNDS, "rounds")):
        shutil.copy(path, out / f"{name}.checkpoint")
    read = runs.read_checkpoint

    def recorded(*arguments, **options):
        restored.append(read(*arguments, **options))
        return restored[-1]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(runs, "read_checkpoint", recorded)
    monkeypatch.setattr(lexicon, "read_checkpoint", recorded)
    monkeypatch.setattr(runs, "finish", interrupt)
    assert run("lexicon", text, text, "--dimension", 16, "--epochs", 8, "--rounds", 2, "--out", out)[0] == 130
    assert [done for done, _ in restored] == [8, 8, 1]
    for (_, state), path in zip(restored, (SIDE, SIDE, ROUNDS), strict=True):
        with np.load(path) as stored:
            for number, leaf in enumerate(jax.tree.leaves(state)):
                np.testing.assert_array_equal(leaf, stored[f"state_{number}"])
