"""The `feint` command. Each verb is a function whose signature and docstring make its options."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from typing import Any, TextIO

from feint.cli.arguments import Command, bind, summary
from feint.config.launcher import launched_part
from feint.device import enough_memory, release
from feint.errors import InputError, suggestion
from feint.imports import import_named
from feint.process import tune_process
from feint.progress import note, note_once, working

LIBRARY_DEFAULTS = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}
HELP = ("-h", "--help")
GROUPS = {
    "Teach a model your actions": {
        "demo": "pipeline.demo",
        "run": "pipeline.run",
        "check": "cluster.check",
        "status": "cluster.status",
        "review": "evaluation.review",
        "eval": "evaluation.evaluate",
        "compare": "compare.compare",
    },
    "Use a model": {
        "classify": "classify.classify",
        "search": "search.search",
        "rank": "search.rank",
        "embed": "search.embed",
        "export": "pipeline.export",
    },
    "Run on a SLURM cluster": {
        "submit": "cluster.submit",
        "job": "cluster.job",
    },
    "One stage at a time": {
        "prepare": "pipeline.prepare",
        "parse": "negatives.parse",
        "negatives": "negatives.negatives",
        "audit": "negatives.audit",
        "train": "pipeline.train",
        "score": "evaluation.score",
    },
    "Other video tools": {
        "segment train": "segment.train",
        "segment predict": "segment.predict",
        "segment score": "segment.score",
        "temporal train": "temporal.train",
        "temporal search": "temporal.search",
        "temporal order": "temporal.order",
        "motion flow": "motion.flow",
        "motion train": "motion.train",
        "motion predict": "motion.predict",
        "diff": "diff.diff",
        "diff-benchmark": "diff.benchmark",
    },
}
COMMANDS = {name: function for group in GROUPS.values() for name, function in group.items()}
INTRODUCTION = """feint finetunes a video-text model to tell actions apart, and reports whether it worked:

  feint run own-clips --data.annotations clips.csv --data.videos clips/"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a mistake that the user can fix."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    tool = [command for command in COMMANDS if command.startswith(f"{name} ")]
    if tool and arguments and arguments[0] not in HELP:
        name = f"{name} {arguments.pop(0)}"
    for variable, value in LIBRARY_DEFAULTS.items():
        os.environ.setdefault(variable, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a caption must not crash an ASCII terminal
    note_once.cache_clear()
    try:
        with redirect_stdout(_Stdout(sys.stdout)):
            _dispatch(name, arguments, tool)
            sys.stdout.flush()
    except _StdoutClosed:
        # The reader has gone, as after `| head`; the flush at exit must not complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        with suppress(BrokenPipeError):
            note(f"feint: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        release()
    return 0


def _dispatch(name: str, arguments: list[str], tool: list[str]) -> None:
    if name in HELP or (tool and " " not in name):
        print(_overview(tool))
    elif name == "--version":
        from importlib.metadata import version

        print(version("feint"))
    elif sys.platform == "win32":
        raise InputError("feint runs on Linux and macOS. On Windows, install it inside WSL: `wsl --install`.")
    elif name in COMMANDS:
        # One rank's word is enough to show that a job is alive.
        alive = working(f"feint {name}") if launched_part().index == 0 else nullcontext()
        with alive, enough_memory(f"`feint {name}`"):
            bind(_command(name), f"feint {name}", arguments)()
    else:
        raise InputError(f"Unknown command {name}. {suggestion(name, tool or COMMANDS)}")


class _StdoutClosed(BaseException):
    """Unlike any other broken pipe, this is no failure."""


class _Stdout:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        try:
            return self.stream.write(text)
        except BrokenPipeError:
            raise _StdoutClosed from None

    def flush(self) -> None:
        try:
            self.stream.flush()
        except BrokenPipeError:
            raise _StdoutClosed from None


def run() -> int:
    """`main` in a process of its own."""
    tune_process()
    return main()


def _command(name: str) -> Command:
    return import_named(f"{__name__}.{COMMANDS[name]}")


def _overview(tool: Sequence[str]) -> str:
    """One tool's commands or, with none, all of them in their groups."""

    def listed(names: Iterable[str]) -> str:
        return "\n".join(f"  {name:<16} {summary(_command(name))}" for name in names)

    groups = (f"{title}:\n{listed(names)}" for title, names in GROUPS.items())
    body = [listed(tool)] if tool else [INTRODUCTION, *groups]
    return "\n\n".join(["usage: feint COMMAND ...", *body, "`feint COMMAND --help` lists its options."])
