"""The `jgalign` command."""

import contextlib
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import platformdirs
from absl.flags import argparse_flags

import jgalign
from jgalign.cli.arguments import COMMANDS, add_shared
from jgalign.cli.console import BAD_INPUT
from jgalign.io.errors import InputError

CACHE_BYTES = 2**30


class Parser(argparse_flags.ArgumentParser):
    """A parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {message} (see {self.prog} --help)", file=sys.stderr)
        sys.exit(BAD_INPUT)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status: 0 done, 2 bad input or usage, 3 ran but did not align."""
    parser = Parser(prog="jgalign", description=jgalign.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"jgalign {jgalign.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND", dest="command")
    for declare in COMMANDS:
        command = commands.add_parser(
            declare.__name__, help=declare.__doc__, description=declare.__doc__, allow_abbrev=False
        )
        declare(command)
        add_shared(command, declare.__name__)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What one command prints another reads, so it is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    if arguments is None:
        _own_the_process()
    try:
        status: int = importlib.import_module(f"jgalign.cli.{options.command}").run(options)
        sys.stdout.flush()
    except InputError as error:
        print(f"jgalign: {error}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would complain of the pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"jgalign: {error.filename or 'cannot write'}: {error.strerror or error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("jgalign: out of memory; give less text, or fewer words with --max-words", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("jgalign: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return status


def _own_the_process() -> None:
    """What only a program may set, and no library: signals, and where JAX keeps what it has compiled."""
    # Unwinding removes the scratch files of outputs that are not finished.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("jgalign")
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
                os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
