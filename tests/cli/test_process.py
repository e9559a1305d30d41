"""What only a real process shows: kills, full disks, pipes, and what help imports."""

import signal
import subprocess
import sys

import pytest

from jgalign.bitext.decoding import MODES
from jgalign.cli import arguments
from jgalign.evaluation.retrieval import CRITERIA
from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, write_table
from jgalign.mapping import Mapping, sphere_map
from tests.planted import clustered, copy_of, parallel

# The system kills a process whose file passes 200 bytes or, if it ignores the signal, fails the write.
LIMITED = """
import resource, signal, sys, jax
from jgalign.cli.main import main
# The cache is read, but only outputs are written.
jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))
signal.signal(signal.SIGXFSZ, signal.{action})
sys.exit(main(sys.argv[1:]))
"""
WRITERS = {
    "convert a.vec out/src.vec": "src.vec",
    "convert a.vec out/x.npy": "x.npy",
    "convert a.vec out/x.safetensors": "x.safetensors",
    "apply mapping.npz a.vec --side source --out out/x.npz": "x.npz",
    "align a.vec b.vec --out out": "report.json",
    "train text --min-count 1 --epochs 1 --out out/x.npz": "x.npz",
    "links text --model ibm1 --out out/links --save out/x.npz": "links",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vectors, words = clustered(1, 300, 16), [f"w{row}" for row in range(300)]
    write_table("a.vec", Table(words, vectors))
    write_table("b.vec", Table(words, copy_of(vectors)[0]))
    write_mapping("mapping.npz", Mapping(sphere_map(vectors), sphere_map(vectors)))
    (tmp_path / "text").write_text("".join(f"{' '.join(a)} ||| {' '.join(b)}\n" for a, b in parallel(0)[0]), "utf-8")


@pytest.mark.parametrize(
    ("command", "action"),
    [*((command, "SIG_DFL") for command in WRITERS), *((command, "SIG_IGN") for command in list(WRITERS)[:3])],
)
def test_a_kill_or_a_full_disk_while_writing_leaves_earlier_outputs_whole(tmp_path, command, action):
    earlier = [tmp_path / "out" / name for name in {*WRITERS.values(), "x.words.txt", "tgt.vec"}]
    (tmp_path / "out").mkdir()
    for path in earlier:
        path.write_text("earlier")
    program = LIMITED.format(limit=10_000, action=action)
    result = subprocess.run([sys.executable, "-B", "-c", program, *command.split(), "--overwrite"], capture_output=True)
    assert {path.read_text() for path in earlier} == {"earlier"}
    if action == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
        assert set((tmp_path / "out").iterdir()) == set(earlier)


def test_a_closed_pipe_ends_quietly_and_the_compiled_code_is_kept(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    for _ in range(2):
        command = [sys.executable, "-m", "jgalign", "translate", "a.vec", "b.vec"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert sys.platform != "linux" or any((tmp_path / "cache/jgalign").glob("jit_*"))


def test_help_imports_no_numerical_library_and_lists_the_real_choices():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jgalign", "links", "--help"], capture_output=True
    )
    assert b"--threshold" in result.stdout
    assert b"numpy" not in result.stderr
    assert (arguments.CRITERIA, arguments.MODES) == (CRITERIA, MODES)
