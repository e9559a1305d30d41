"""The `jgalign` command."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from absl.flags import argparse_flags

import jgalign
from jgalign.cli.arguments import COMMANDS, OUTPUTS, add_shared
from jgalign.cli.console import BAD_INPUT, warn
from jgalign.cli.process import Stopped, quieten_xla, spare_the_cores, stoppable
from jgalign.cli.read_ahead import target_reader
from jgalign.io.errors import InputError

OUT_OF_MEMORY = "RESOURCE_EXHAUSTED", "Out of memory"


class Parser(argparse_flags.ArgumentParser):
    """A parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {message} (see {self.prog} --help)", file=sys.stderr)
        sys.exit(BAD_INPUT)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status: 0 done, 2 bad input or usage, 3 ran but did not align."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What one command prints another reads, so it is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        _settle(options)
        return _run_as_process(options) if arguments is None else _run(_command(options), options)
    except (Stopped, KeyboardInterrupt) as stop:
        # After a hang-up there is no terminal to write to.
        with contextlib.suppress(OSError):
            warn("interrupted")
        return 128 + int(stop.args[0] if isinstance(stop, Stopped) else signal.SIGINT)
    except InputError as error:
        warn(str(error))
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would complain of the pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        warn(f"{error.filename or 'cannot write'}: {error.strerror or error}")
    except (MemoryError, RuntimeError, ValueError) as error:
        # JAX has no class of error for this.
        if not isinstance(error, MemoryError) and not any(map(str(error).__contains__, OUT_OF_MEMORY)):
            raise
        warn("out of memory; give less text, or fewer words with --max-words")
    return BAD_INPUT


def _command(options: argparse.Namespace) -> Callable[[argparse.Namespace], int]:
    return importlib.import_module(f"jgalign.cli.{options.command}").run  # type: ignore[no-any-return]


def _run(command: Callable[[argparse.Namespace], int], options: argparse.Namespace) -> int:
    status = command(options)
    # A full pipe can block this flush, so it must come while a signal can still stop the run.
    sys.stdout.flush()
    return status


def _run_as_process(options: argparse.Namespace) -> int:
    """Run a command that has the process to itself, and so may take its signals, its threads and JAX's settings."""
    quieten_xla()
    spare_the_cores()
    with target_reader(options) as options.read_target, stoppable(), contextlib.ExitStack() as stack:
        command = _command(options)
        if "jax" in sys.modules:
            from jgalign.cli.program_files import take_over_cache
            from jgalign.cli.programs import Programs

            stack.enter_context(Programs(take_over_cache()))
        # The modules last as long as the process, so the collector need not visit them again, even at exit.
        stack.callback(gc.freeze)
        gc.freeze()
        return _run(command, options)


def _parser() -> Parser:
    parser = Parser(prog="jgalign", description=jgalign.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"jgalign {jgalign.__version__}")
    parser.set_defaults(read_target=None)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND", dest="command")
    for declare in COMMANDS:
        command = commands.add_parser(
            declare.__name__, help=declare.__doc__, description=declare.__doc__, allow_abbrev=False
        )
        declare(command)
        add_shared(command, declare.__name__)
    return parser


def _settle(options: argparse.Namespace) -> None:
    """Check and combine the options that every command has."""
    values = [value for name, value in vars(options).items() if name not in OUTPUTS]
    if sum(each == Path("-") for value in values for each in (value if isinstance(value, list) else [value])) > 1:
        raise InputError("-", "can be read only once; give the other inputs as files")
    if getattr(options, "unicode_errors", "strict") != "strict":
        options.encoding += f":{options.unicode_errors}"
