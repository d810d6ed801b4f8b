"""The `vmmkit` command. Each subcommand imports what it needs only when it runs."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from vmmkit.errors import VmmkitError, describe

COMMANDS = {
    "magnify": "magnify the motion in a video",
    "measure": "find what moves, at what frequency and by how much",
    "bench": "compare architectures in speed and quality",
    "train": "train an architecture",
    "plugin": "start a plugin, or check one",
    "demo": "magnify a scene of vmmkit's own, to see that it works",
    "list": "show the installed architectures, slots and weights",
}
OPEN_ENDED = ("--band", "--roi", "--stabilize")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def program() -> int:
    """`main`, with the settings that only the owner of a process may make."""
    # Idle torch threads would spin for milliseconds on the cores that the codecs need.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    gc.set_threshold(100_000)  # importing torch makes many objects and no garbage
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="vmmkit", description="See and measure motion that is too small to see.")
    parser.add_argument("--version", action="version", version=f"vmmkit {version('vmmkit')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        import_module(f"vmmkit.cli.{name}").configure(command)
    options = vars(parser.parse_args(_inputs_first(sys.argv[1:] if arguments is None else arguments)))
    try:
        return import_module(f"vmmkit.cli.{options.pop('command')}").run(**options) or 0
    except KeyboardInterrupt:
        print("vmmkit: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except Exception as error:
        if os.environ.get("VMMKIT_DEBUG"):
            raise
        hint = "" if isinstance(error, VmmkitError | OSError) else " (set VMMKIT_DEBUG=1 for a traceback)"
        print(f"vmmkit: {describe(error)}{hint}", file=sys.stderr)
        return 1


def _inputs_first(words: Sequence[str]) -> list[str]:
    """Moves options with a varying number of values to the end, where they cannot swallow an input."""
    kept: list[str] = []
    moved: list[str] = []
    place = kept
    for word in words:
        if word in OPEN_ENDED and "--" not in words:
            place = moved
        elif not re.fullmatch(r"auto|[-\d.,]+", word) and (word.startswith("-") or os.path.lexists(word)):
            place = kept
        place.append(word)
    return kept + moved
