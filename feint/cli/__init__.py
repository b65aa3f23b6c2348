"""The `feint` command. Each verb is a function whose signature and docstring make its options."""

import os
import sys
from collections.abc import Sequence

from feint.cli.arguments import call, summary
from feint.errors import InputError, suggestion
from feint.imports import import_named
from feint.progress import note

COMMANDS = {
    "demo": "pipeline.demo",
    "run": "pipeline.run",
    "check": "cluster.check",
    "prepare": "pipeline.prepare",
    "parse": "negatives.parse",
    "negatives": "negatives.negatives",
    "audit": "negatives.audit",
    "train": "pipeline.train",
    "submit": "cluster.submit",
    "export": "pipeline.export",
    "eval": "evaluation.evaluate",
    "score": "evaluation.score",
    "review": "evaluation.review",
    "embed": "search.embed",
    "search": "search.search",
    "rank": "search.rank",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a mistake that the user can fix."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    for variable, value in {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}.items():
        os.environ.setdefault(variable, value)
    try:
        if name in ("-h", "--help"):
            print(_overview())
        elif name == "--version":
            from importlib.metadata import version

            print(version("feint"))
        elif name in COMMANDS:
            call(import_named(f"{__name__}.{COMMANDS[name]}"), f"feint {name}", arguments)
        else:
            raise InputError(f"Unknown command {name}. {suggestion(name, COMMANDS)}")
    except BrokenPipeError:
        # The reader has gone, as after `| head`; the flush at exit must not complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        note(f"feint: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _overview() -> str:
    verbs = [f"  {name:<10} {summary(import_named(f'{__name__}.{path}'))}" for name, path in COMMANDS.items()]
    return "\n".join(
        ["usage: feint COMMAND ...", "", *verbs, "", "`feint COMMAND --help` lists its options."]
    )
