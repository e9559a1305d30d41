"""What the command does when JAX cannot read or write an entry of its compilation cache."""

import os
import warnings

import platformdirs
import pytest

from jgalign.cli.process import keep_compiled_code

ENTRIES = {"jit_f-1-cache", "jit_f-1-atime", "jit_g-2-cache", "jit_h-3-cache", "jit_h-3-atime"}


@pytest.mark.parametrize("action", ["reading", "writing"])
@pytest.mark.parametrize("named", [True, False])
def test_entries_are_removed_only_from_jgaligns_own_cache(tmp_path, monkeypatch, capsys, named, action):
    monkeypatch.setattr(os, "environ", {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)} if named else {})
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    for name in ENTRIES:
        (tmp_path / name).touch()
    with warnings.catch_warnings():
        keep_compiled_code()
        for _ in range(2):
            warnings.warn(f"Error {action} persistent compilation cache entry for 'jit_f': OSError", stacklevel=1)
    removed = {"jit_f-1-cache", "jit_f-1-atime"} | ({"jit_g-2-cache"} if action == "writing" else set())
    assert ENTRIES - {path.name for path in tmp_path.iterdir()} == (set() if named else removed)
    assert capsys.readouterr().err.count("\n") == named
