import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.long
def test_values_and_gradients_under_shard_map_equal_a_loop():
    command = [sys.executable, "-m", "tests.parallel.shard_map_program"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], timeout=400, check=False).returncode == 0
