"""A model's versions and promotions, as `chipqa models list` gives them."""

from pathlib import Path
from typing import Any

from chipqa.core.errors import InputError
from chipqa.store.repository import NAME, Repository


def listings(models_dir: Path, name: str | None) -> list[dict[str, Any]]:
    """The listings of one model, or of all that have a version."""
    names = sorted(filter(NAME.fullmatch, {p.parent.name for p in models_dir.glob("*/*.joblib")}))
    if name is not None and name not in names:
        raise InputError(
            f"{models_dir} holds no model {name!r}; it holds: {', '.join(names) or 'none'}"
        )
    return [_listing(Repository(models_dir, each)) for each in ([name] if name else names)]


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
    risk = artifact.promised
    row: dict[str, Any] = {
        "version": version,
        "chips": artifact.training.chips,
        "degree": artifact.feature_map.degree,
        "lambda": artifact.training.regularization,
        "threshold": artifact.threshold,
    }
    rates = {
        "escape_rate": risk and risk.escape_rate,
        "latent_escape_rate": risk and risk.latent and risk.latent.escape_rate,
        "overkill": risk and risk.on_the_line((risk.latent or risk).overkill),
    }
    for name, rate in rates.items():
        row[name] = rate.value if rate else None
        row[f"{name}_interval"] = [rate.low, rate.high] if rate else None
    return row
