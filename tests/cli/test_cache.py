"""How the command compiles ahead, and keeps its programs between runs."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
import pytest

import jgalign
from jgalign.cli import program_files
from jgalign.cli.programs import Programs
from jgalign.ops.compiling import foresee, stage
from tests.planted import clustered

TRACES = []
X = np.arange(4, dtype=np.float32)


def _power(base, exponent):
    TRACES.append(exponent)
    return {"power": base**exponent}


power = stage(_power, static=("exponent",))


def traces_of_a_run(folder, base=X, exponent=2):
    jax.clear_caches()
    TRACES.clear()
    with Programs(folder):
        np.testing.assert_allclose(power(base, exponent)["power"], np.asarray(base) ** exponent)
    return len(TRACES)


@pytest.fixture
def folder(tmp_path):
    """As in the command, JAX's own cache is off: a program that it has loaded cannot be stored again."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
    yield tmp_path / "programs"
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def test_a_stored_program_serves_only_the_call_that_it_was_made_for(folder, monkeypatch):
    calls = [(X, 2), (X, 3), (X[:3], 2), (X.astype(np.int32), 2), (2.0, 2), (np.float32(2), 2)]
    assert [traces_of_a_run(folder, *call) for call in calls] == [1] * len(calls)
    assert [traces_of_a_run(folder, *call) for call in calls] == [0] * len(calls)
    monkeypatch.setattr(program_files, "_environment", lambda: "other code, versions or processor")
    assert traces_of_a_run(folder) == 1


def test_the_key_covers_the_source_code_and_the_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(jgalign, "__file__", str(tmp_path / "__init__.py"))
    keys = []
    for source, setting in (("a", "0"), ("b", "0"), ("a", "1"), ("a", "0")):
        (tmp_path / "module.py").write_text(source)
        monkeypatch.setenv("JAX_ENABLE_X64", setting)
        keys.append(program_files._environment.__wrapped__())
    assert (len(set(keys[:3])), keys[3]) == (3, keys[0])


@pytest.mark.parametrize("damage", [lambda whole: whole[:50], lambda whole: whole[:-9] + b"x" * 9, lambda _: b""])
def test_a_damaged_program_is_replaced(folder, damage):
    traces_of_a_run(folder)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [traces_of_a_run(folder), traces_of_a_run(folder)] == [1, 0]


def test_a_program_that_xla_refuses_is_compiled(folder, monkeypatch):
    def refuse(*_, **options):
        raise jax.errors.JaxRuntimeError("made for another machine")

    traces_of_a_run(folder)
    monkeypatch.setattr(program_files.serialize_executable, "deserialize_and_load", refuse)
    assert traces_of_a_run(folder) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs permission bits")
def test_nothing_is_loaded_from_a_folder_that_others_can_write_to(folder):
    traces_of_a_run(folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    assert traces_of_a_run(folder) == 1


def test_a_full_folder_loses_the_program_that_was_used_longest_ago(folder, monkeypatch):
    for exponent in (2, 3):
        traces_of_a_run(folder, X, exponent)
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setattr(program_files, "MAX_BYTES", 2.5 * entry.stat().st_size)
    assert [traces_of_a_run(folder, X, exponent) for exponent in (2, 4, 2, 3)] == [0, 1, 0, 1]


def test_functions_without_a_name_of_their_own_are_not_confused(folder):
    for function, expected in ((lambda x: 2 * x, 2), (lambda x: 3 * x, 3)):
        with Programs(folder):
            assert stage(function)(np.float32(1)) == expected


def test_arguments_may_come_by_place_or_by_name_and_have_any_name():
    def combined(self, times, plus=0, minus=0, *, over=1):
        return (self * times + plus - minus) / over

    staged = stage(combined, static=("times",))
    with Programs(None) as programs:
        assert staged(6.0, 2, minus=4.0, over=2.0) == staged(over=2.0, minus=4.0, times=2, self=6.0) == 4
    assert len(programs.programs) == 1


def test_a_stage_inside_a_stage_or_a_transformation_is_part_of_it():
    with Programs(None) as programs:
        outer = stage(lambda x: power(x, 2)["power"] + 1)
        foresee(lambda: outer(outer(X)))
        assert outer(X).tolist() == [1, 2, 5, 10]
        assert jax.vmap(outer)(jnp.ones((2, 3))).sum() == 12
    assert len(programs.programs) == 1


@pytest.mark.slow
def test_an_easy_pair_runs_the_programs_that_were_foreseen_and_no_others(monkeypatch):
    source = clustered(1, 300, 16)
    source[:, 0] += np.log(np.arange(300) + 1)
    target, foreseen, called = source[:, ::-1].copy(), set(), set()
    run = Programs.run

    def recorded(programs, own, /, *arguments, **keywords):
        before = set(programs.programs)
        result = run(programs, own, *arguments, **keywords)
        (foreseen if programs.thread.foreseeing else called).update(set(programs.programs) - before)
        return result

    monkeypatch.setattr(Programs, "run", recorded)
    with Programs(None):
        assert jgalign.align(jax.random.key(0), source, target).status.aligned
    assert [key[0].function.__name__ for key in called] == ["_prepare"]
    assert {"examine", "_refine"} <= {key[0].function.__name__ for key in foreseen}


@pytest.mark.parametrize(
    ("named", "enabled", "expected"),
    [(None, True, Path("own")), ("named", True, Path("named/jgalign")), ("gs://b", True, None), ("named", False, None)],
)
def test_jaxs_settings_move_the_cache_or_turn_it_off(monkeypatch, named, enabled, expected):
    values = {"jax_compilation_cache_dir": named, "jax_enable_compilation_cache": enabled}
    monkeypatch.setattr(jax, "config", SimpleNamespace(values=values, update=values.__setitem__))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: Path("own"))
    assert program_files.take_over_cache() == expected
    assert values["jax_enable_compilation_cache"] == (enabled and not expected)
