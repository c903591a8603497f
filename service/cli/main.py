"""The `chipqa` command. Commands import their work when run, so that each loads only its own."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

import typer

from chipqa.core.errors import InputError, wording
from chipqa.log.errors import LogUnavailableError
from service.cli import (
    decisions,
    dispose,
    holds,
    ingest,
    models,
    outcomes,
    score,
    screen,
    serve,
    trace,
    train,
)
from service.cli.options import as_flag
from service.memory import settle_memory

app = typer.Typer(
    help="Learn from past microchips' test scores which ones to accept.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command(cls=train.WithGroups)(train.train)
app.command()(score.score)
app.command()(screen.screen)
app.command()(ingest.ingest)
app.command()(dispose.dispose)
app.command()(dispose.history)
app.command()(trace.trace)
app.command()(score.inspect)
app.command()(serve.serve)
app.command()(serve.demo)
app.add_typer(models.app, name="models")
app.add_typer(decisions.app, name="decisions")
app.add_typer(holds.app, name="holds")
app.add_typer(outcomes.app, name="outcomes")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows gives a pipe or a file the local code page, which may lack a test's name.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Arrow's own allocator asks for huge pages, and clearing them took as long as parsing a file.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if arguments is None:  # the process is ours
        settle_memory()
        atexit.register(gc.freeze)  # or the last collections take as long as the imports
    # As an exception, so that half-written files are removed.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with wording(as_flag):
            typed = sys.argv[1:] if arguments is None else arguments
            app(typed, prog_name="chipqa", obj=typed)
    except (InputError, LogUnavailableError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}; use the training image, or install chipqa in full")
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _fail(message: str) -> None:
    print(f"chipqa: {message}", file=sys.stderr)
    sys.exit(2)
