"""`chipqa models`: change control."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from chipqa.core.text import percent, printable
from chipqa.store.listing import listings
from chipqa.store.repository import Repository
from service.cli.compare import compare
from service.cli.options import MODELS_DIR, NAME, By, Json, ModelsDir, Name

app = typer.Typer(help="List, promote, roll back and compare versions.", no_args_is_help=True)

Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")]

_TITLES = ("chips", "degree", "lambda", "threshold", "escapes (95%)", "overkill (95%)")


@app.command("list")
def list_versions(
    models: ModelsDir = MODELS_DIR,
    name: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    as_json: Json = False,
) -> None:
    """Show each model's versions and promotions, oldest first."""
    found = listings(models, name)
    if as_json:
        print(json.dumps({"models": found}))
    else:
        print("\n\n".join(map(_as_text, found)) or f"{models} holds no model; train one.")


@app.command()
def promote(
    version: str,
    models: ModelsDir = MODELS_DIR,
    name: Name = NAME,
    reason: Reason = None,
    by: By = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it requires tests that the live one does not.")
    ] = False,
) -> None:
    """Make a version live. Running servers follow."""
    Repository(models, name).promote(version, reason=reason, by=by, allow_new_tests=force)
    print(f"{name} {version} is live.")


@app.command()
def rollback(
    models: ModelsDir = MODELS_DIR, name: Name = NAME, reason: Reason = None, by: By = None
) -> None:
    """Undo the last promotion. Again, to go further back."""
    print(f"{name} {Repository(models, name).rollback(reason, by)} is live again.")


app.command()(compare)


def _as_text(listing: dict[str, Any]) -> str:
    rows = {row["version"]: _cells(row) for row in listing["versions"] if "problem" not in row}
    widths = [max(map(len, column)) for column in zip(_TITLES, *rows.values(), strict=True)]

    def aligned(cells: Sequence[str]) -> str:
        return "  ".join(map(str.rjust, cells, widths))

    lines = [listing["model"], f"       {'version':12}  {aligned(_TITLES)}"]
    for row in listing["versions"]:
        version = row["version"]
        mark = "live" if version == listing["live"] else ""
        lines.append(f"  {mark:4} {version}  {row.get('problem') or aligned(rows[version])}")
    for entry in listing["promotions"]:
        line = f"  {entry['time'][:19]}Z  {entry['action']:8} {entry['version']}"
        said = entry["reason"], entry["by"] and f"by {entry['by']}"
        lines.append(printable("  ".join([line, *filter(None, said)])))
    return "\n".join(lines)


def _cells(row: dict[str, Any]) -> list[str]:
    degree = "-" if row["degree"] is None else str(row["degree"])
    cells = [f"{row['chips']:,}", degree, f"{row['lambda']:.3g}", f"{row['threshold']:.6g}"]
    is_latent = row["latent_escape_rate"] is not None
    escapes = (
        f"latent {_rate(row, 'latent_escape_rate')}" if is_latent else _rate(row, "escape_rate")
    )
    return [*cells, escapes, _rate(row, "overkill")]


def _rate(row: dict[str, Any], name: str) -> str:
    interval = " to ".join(map(percent, row[f"{name}_interval"] or ()))
    return f"{percent(row[name])} ({interval})" if interval else "-"
