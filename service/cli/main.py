"""The `chipqa` command. Commands import their work when run, so that each loads only its own."""

import sys
from collections.abc import Sequence

import typer

from service.cli import decisions, models, score, serve, train
from service.errors import InputError

app = typer.Typer(
    help="Learn from past microchips' test scores which ones to accept.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(train.train)
app.command()(score.score)
app.command()(serve.serve)
app.command()(serve.demo)
app.add_typer(models.app, name="models")
app.add_typer(decisions.app, name="decisions")


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="chipqa")
    except (InputError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}; use the training image, or install chipqa in full")


def _fail(message: str) -> None:
    print(f"chipqa: {message}", file=sys.stderr)
    sys.exit(2)
