"""What only a real process shows: kills, full disks, pipes, and what help imports."""

import signal
import subprocess
import sys

import pytest

from jgalign.cli.read_ahead import MIN_BYTES
from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, write_table
from jgalign.mapping import Mapping, sphere_map
from tests.planted import clustered, copy_of, parallel

pytestmark = pytest.mark.slow

# The system kills a process whose file passes 200 bytes or, if it ignores the signal, fails the write.
LIMITED = """
import resource, signal, sys
from jgalign.cli.program_files import ProgramFiles
from jgalign.cli.main import main
# The cache is read, but only outputs are written.
ProgramFiles.write = lambda *_: None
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


def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-m", "jgalign", "translate", "a.vec", "a.vec", "--criterion", "nn"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_stored_programs_give_the_same_results_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    files = []
    for out in ("first", "second"):
        subprocess.run([sys.executable, "-m", "jgalign", "fit", "a.vec", "a.vec", "--out", out], check=True)
        files.append({path: path.stat().st_ino for path in tmp_path.glob("cache/*/*")})
    assert len(files[0]) > 1
    assert files[0] == files[1]
    assert (tmp_path / "first/src.vec").read_bytes() == (tmp_path / "second/src.vec").read_bytes()


def test_a_second_process_reads_a_large_target_as_the_command_would(tmp_path, run):
    rows = "".join(f"w{row % 2500}{f' {row % 7}.{row:06}' * 199} 1\n" for row in range(2600))
    assert len(rows) > MIN_BYTES
    (tmp_path / "good.vec").write_text(rows)
    (tmp_path / "bad.vec").write_text(rows + "w" + " x" * 200)
    for source, target in (("good", "good"), ("good", "bad"), ("missing", "good")):
        arguments = ["translate", f"{source}.vec", f"{target}.vec", "w3", "--top", "3", "--criterion", "nn", "--quiet"]
        done = subprocess.run([sys.executable, "-m", "jgalign", *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == run(*arguments)
        assert done.returncode == (0 if source == target else 2)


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
