import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_own_scan_translates(capsys):
    runpy.run_path(str(EXAMPLES / "own_scan.py"), run_name="__main__")
    assert "house maison\nnight nuit\nking roi" in capsys.readouterr().out
