"""The service's settings, from the environment."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from chipqa.core.errors import InputError
from chipqa.library import DEFAULT_LOG, MODELS_DIR, log_url


@dataclass(frozen=True)
class Settings:
    models_dir: Path = MODELS_DIR
    model: str = "default"
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    station_keys: tuple[str, ...] = field(default=(), repr=False)
    allow_anonymous: bool = False
    allowed_hosts: tuple[str, ...] = ()
    decision_log: str | None = field(default=DEFAULT_LOG, repr=False)
    webhook: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if set(self.api_keys) & set(self.station_keys):
            raise InputError(
                "a key is in both CHIPQA_STATION_KEYS and CHIPQA_API_KEYS, which would let a "
                "station do everything; keep it in one"
            )

    @classmethod
    def from_environment(cls) -> "Settings":
        """A variable that is empty counts as unset, as compose files leave them so."""
        try:
            anonymous = TypeAdapter(bool).validate_python(_read("ALLOW_ANONYMOUS") or False)
        except ValidationError:
            raise InputError("CHIPQA_ALLOW_ANONYMOUS must be true or false") from None
        return cls(
            models_dir=Path(_read("MODELS_DIR") or cls.models_dir),
            model=_read("MODEL") or cls.model,
            api_keys=_split(_read("API_KEYS")),
            station_keys=_split(_read("STATION_KEYS")),
            allow_anonymous=anonymous,
            allowed_hosts=_split(_read("ALLOWED_HOSTS").lower()),
            decision_log=log_url(),
            webhook=_read("WEBHOOK"),
        )


def _read(name: str) -> str:
    return os.environ.get(f"CHIPQA_{name}", "").strip()


def _split(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))
