"""The `jgalign` command."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl.flags import argparse_flags

import jgalign
from jgalign.cli import align, apply, demo, evaluate, links, train, translate
from jgalign.cli.common import BAD_INPUT
from jgalign.io.errors import InputError

COMMANDS = (align, translate, evaluate, apply, train, links, demo)


class Parser(argparse_flags.ArgumentParser):
    """A parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {message} (see {self.prog} --help)", file=sys.stderr)
        sys.exit(BAD_INPUT)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status: 0 done, 2 bad input or usage, 3 ran but did not align."""
    parser = Parser(prog="jgalign", description=jgalign.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"jgalign {jgalign.__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What one command prints another reads, so it is UTF-8 whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status: int = options.run(options)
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
    except KeyboardInterrupt:
        print("jgalign: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    return status
