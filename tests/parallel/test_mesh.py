import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.parallel.program import results

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]


@pytest.mark.long
def test_four_devices_and_two_processes_give_what_one_device_does(tmp_path):
    expected = results(None)
    assert expected["codes"].tolist() == [0, 3, 0, 0, 0]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    for devices, count in ((4, 1), (1, 2)):
        outs = [tmp_path / f"{count}.{rank}.npz" for rank in range(count)]
        commands = [
            [sys.executable, "-m", "tests.parallel.program", out, devices, count, rank, port]
            for rank, out in enumerate(outs)
        ]
        processes = [subprocess.Popen(list(map(str, command)), cwd=Path(__file__).parents[2]) for command in commands]
        try:
            assert [process.wait(400) for process in processes] == [0] * count
        finally:
            for process in processes:
                process.kill()
        for out in outs:
            with np.load(out) as found:
                for name, value in expected.items():
                    np.testing.assert_allclose(
                        found[name], value, rtol=1e-4, atol=2e-3 if name == "maps" else 1e-5, err_msg=name
                    )
