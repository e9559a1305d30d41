"""What only a real process shows: kills, full disks, pipes, and what help imports."""

import signal
import subprocess
import sys

import pytest

from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, write_table
from jgalign.mapping import Mapping, sphere_map
from tests.planted import clustered, copy_of, parallel

pytestmark = pytest.mark.slow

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


def test_a_closed_pipe_ends_quietly_and_the_cache_of_compiled_code_mends_itself(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    for damage in (None, lambda entry: entry.write_bytes(entry.read_bytes()[:50])):
        for entry in tmp_path.glob("cache/jgalign/*-cache"):
            damage(entry)
        command = [sys.executable, "-m", "jgalign", "translate", "a.vec", "a.vec"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert sys.platform != "linux" or min(entry.stat().st_size for entry in tmp_path.glob("cache/jgalign/*-cache")) > 50


def test_help_imports_no_numerical_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jgalign", "links", "--help"], capture_output=True
    )
    assert b"--threshold" in result.stdout
    assert b"numpy" not in result.stderr


# A signal that comes while the collector runs, as one often does while JAX is imported, has its exception dropped.
SIGNALLED = """
import gc, os, sys, time
from jgalign.cli import convert, main
def write(*_, **options):
    gc.callbacks.append(lambda *_: (gc.callbacks.clear(), os.kill(os.getpid(), {number})))
    gc.collect()
    for _ in range(500):
        time.sleep(0.01)
convert.write_table = write
sys.exit(main.main())
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_no_signal_is_swallowed_or_leaves_scratch_files(tmp_path, number):
    before = set(tmp_path.iterdir())
    program = f"import signal; signal.signal({number}, signal.SIG_DFL)" + SIGNALLED.format(number=number)
    result = subprocess.run([sys.executable, "-c", program, "convert", "a.vec", "out/c.vec"], capture_output=True)
    assert (result.returncode, result.stderr) == (128 + number, b"jgalign: interrupted\n")
    assert set(tmp_path.iterdir()) == before
