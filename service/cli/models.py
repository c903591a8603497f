"""`chipqa models`: change control."""

import json
from typing import Annotated, Any

import typer

from service.cli.compare import compare
from service.cli.options import MODELS_DIR, NAME, Json, ModelsDir, Name
from service.errors import InputError
from service.store.repository import NAME as NAME_PATTERN
from service.store.repository import Repository

app = typer.Typer(help="List, promote, roll back and compare versions.", no_args_is_help=True)


@app.command("list")
def list_versions(
    models: ModelsDir = MODELS_DIR,
    name: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    as_json: Json = False,
) -> None:
    """Show each model's versions and promotions, oldest first."""
    found = {path.parent.name for path in models.glob("*/*.joblib")}
    names = sorted(filter(NAME_PATTERN.fullmatch, found))
    if name is not None and name not in names:
        raise InputError(
            f"{models} holds no model {name!r}; it holds: {', '.join(names) or 'none'}"
        )
    listings = [_listing(Repository(models, each)) for each in ([name] if name else names)]
    if as_json:
        print(json.dumps({"models": listings}))
    else:
        print("\n\n".join(map(_as_text, listings)) or f"{models} holds no model; train one.")


@app.command()
def promote(version: str, models: ModelsDir = MODELS_DIR, name: Name = NAME) -> None:
    """Make a version live. Running servers follow."""
    Repository(models, name).promote(version)
    print(f"{name} {version} is live.")


@app.command()
def rollback(models: ModelsDir = MODELS_DIR, name: Name = NAME) -> None:
    """Undo the last promotion. Again, to go further back."""
    print(f"{name} {Repository(models, name).rollback()} is live again.")


app.command()(compare)


def _listing(repository: Repository) -> dict[str, Any]:
    return {
        "model": repository.name,
        "live": repository.readable_live_version(),
        "versions": [_version(repository, version) for version in repository.versions()],
        "promotions": [promotion.model_dump(mode="json") for promotion in repository.promotions()],
    }


def _version(repository: Repository, version: str) -> dict[str, Any]:
    try:
        artifact = repository.load(version)
    except InputError as error:
        return {"version": version, "problem": str(error)}
    risk = artifact.evaluation
    return {
        "version": version,
        "chips": artifact.training.chips,
        "degree": artifact.feature_map.degree,
        "lambda": artifact.training.regularization,
        "threshold": artifact.threshold,
        "escape_rate": risk and risk.escape_rate and risk.escape_rate.value,
        "overkill": risk and risk.overkill.value,
    }


def _as_text(listing: dict[str, Any]) -> str:
    formats = {"chips": ",", "degree": "", "lambda": ".3g", "threshold": ".4g"}
    formats |= {"escape_rate": ".1%", "overkill": ".1%"}
    titles = "".join(f"{column.replace('_', ' '):>13}" for column in formats)
    lines = [listing["model"], f"       {'version':12}{titles}"]
    for row in listing["versions"]:
        figures = f"  {row['problem']}" if "problem" in row else "".join(
            f"{'-' if row[column] is None else format(row[column], style):>13}"
            for column, style in formats.items()
        )  # fmt: skip
        mark = "live" if row["version"] == listing["live"] else ""
        lines.append(f"  {mark:4} {row['version']}{figures}")
    for entry in listing["promotions"]:
        lines.append(f"  {entry['time'][:19]}Z  {entry['action']:8} {entry['version']}")
    return "\n".join(lines)
