"""One name's folder: its versions, the pointer to the live one, and the record of promotions."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from chipqa.core.errors import InputError, parameter
from chipqa.core.signature import Signature
from chipqa.core.text import counted, listed, printable, storable
from chipqa.store import codec
from chipqa.store.artifact import Artifact
from chipqa.store.atomic import write_atomically
from chipqa.store.codec import ArtifactError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
VERSION = re.compile(r"[0-9a-f]{12}")

Action = Literal["promote", "rollback"]


class UnknownVersionError(InputError):
    pass


class Promotion(BaseModel):
    time: datetime
    action: Action
    version: str
    previous: str | None
    reason: str | None = None
    by: str | None = None  # release 0.3.0 recorded neither
    account: str | None = None


def model_names(models_dir: Path) -> list[str]:
    """The names that have a live version."""
    names = (pointer.parent.name for pointer in models_dir.glob("*/live"))
    return sorted(filter(NAME.fullmatch, names))


class Repository:
    def __init__(self, models_dir: Path, name: str) -> None:
        if not NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a model: use up to 64 letters, digits, '.', '_' and '-', "
                "starting with a letter or digit"
            )
        self.name = name
        self.folder = models_dir / name
        self._pointer = self.folder / "live"
        self._record = self.folder / "promotions.jsonl"

    def path(self, version: str) -> Path:
        return self.folder / f"{version}.joblib"

    def versions(self) -> list[str]:
        """Oldest first."""
        paths = sorted(self.folder.glob("*.joblib"), key=lambda path: path.stat().st_mtime_ns)
        return [path.stem for path in paths if VERSION.fullmatch(path.stem)]

    def live_version(self) -> str | None:
        try:
            version = self._pointer.read_text("utf-8-sig", errors="replace").strip()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ArtifactError(f"cannot read {self._pointer}: {error.strerror}") from error
        if not VERSION.fullmatch(version):
            raise ArtifactError(f"{self._pointer} does not name a version; promote one to mend it")
        return version

    def fingerprint(self) -> tuple[object, ...]:
        """Changes whenever the pointer or the file that it names does."""
        try:
            pointer = self._pointer.stat()
            file = self.path(str(self.live_version())).stat()
        except (OSError, ArtifactError) as error:
            return (str(error),)
        return pointer.st_ino, pointer.st_ctime_ns, file.st_ino, file.st_ctime_ns, file.st_size

    def load(self, version: str | None = None) -> Artifact:
        """The given version, or else the live one."""
        version = self.live_version() if version is None else version
        if version is None:
            raise UnknownVersionError(self.no_live_version())
        if not (VERSION.fullmatch(version) and os.path.exists(self.path(version))):  # noqa: PTH110
            raise UnknownVersionError(
                f"model {self.name!r} has no version {version!r}; `chipqa models list` shows them"
            )
        artifact = codec.read(self.path(version))
        if artifact.version != version:
            raise ArtifactError(
                f"cannot use {self.path(version)}: it holds version {artifact.version}; "
                "give it its own name back"
            )
        return artifact

    def no_live_version(self) -> str:
        return (
            f"model {self.name!r} has no live version in {self.folder.parent}; train one with "
            "`chipqa train`, or promote one with `chipqa models promote`"
        )

    def save(self, artifact: Artifact) -> Path:
        """Store a version, unless it is there already and whole."""
        try:
            self.load(artifact.version)
        except InputError:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path(artifact.version), codec.encode(artifact))
        return self.path(artifact.version)

    def promotions(self) -> list[Promotion]:
        lines = self._record.read_bytes().splitlines() if self._record.exists() else []
        try:
            return [Promotion.model_validate_json(line) for line in lines if line.strip()]
        except ValidationError as error:
            raise InputError(f"{self._record} is damaged; restore it or move it away") from error

    def promote(
        self,
        version: str,
        *,
        reason: str | None = None,
        by: str | None = None,
        only_if_first: bool = False,
        allow_new_tests: bool = True,
    ) -> bool:
        """Make a version live, once it is shown to load. Returns whether it is live."""
        artifact = self.load(version)
        with self._locked():
            live = self.readable_live_version()
            if live != version:
                if only_if_first and self._pointer.exists():
                    return False
                if not allow_new_tests:
                    self._refuse_new_tests(artifact)
                self._point("promote", version, live, reason, by)
        return True

    def _refuse_new_tests(self, artifact: Artifact) -> None:
        try:
            sent = set(self.load().model.required)
        except InputError:
            return  # nothing usable is live, so there is nothing to compare with
        if new := [printable(test) for test in artifact.model.required if test not in sent]:
            raise InputError(
                f"version {artifact.version} requires {counted(len(new), 'test')} that the live "
                f"one does not: {listed(new, len(new))}. A station that leaves one out would get "
                f"422 for every chip; once they all send them, add {parameter('force')}"
            )

    def rollback(self, reason: str | None = None, by: str | None = None) -> str:
        """Undo the last promotion that still stands. Repeating it goes further back."""
        if not self._pointer.exists():
            raise InputError(self.no_live_version())
        with self._locked():
            live = self.readable_live_version()
            earlier: list[str] = []
            for promotion in self.promotions():
                if promotion.action == "promote" and promotion.previous:
                    earlier.append(promotion.previous)
                elif promotion.action == "rollback" and promotion.version in earlier:
                    while earlier.pop() != promotion.version:
                        pass
            # A crash between the record and the pointer leaves the live version in the list.
            target = next((version for version in reversed(earlier) if version != live), None)
            if target is None:
                raise InputError(f"model {self.name!r} has no earlier version to roll back to")
            self.load(target)
            self._point("rollback", target, live, reason, by)
        return target

    def readable_live_version(self) -> str | None:
        try:
            return self.live_version()
        except ArtifactError:
            return None

    def _point(
        self, action: Action, new: str, old: str | None, reason: str | None, by: str | None
    ) -> None:
        reason = reason and storable(reason)
        # The record goes first, so that no version is ever live without a trace.
        entry = Promotion(
            time=datetime.now(UTC),
            action=action,
            version=new,
            previous=old,
            reason=reason,
            **Signature.of(by)._asdict(),
        )
        lines = [promotion.model_dump_json() + "\n" for promotion in (*self.promotions(), entry)]
        write_atomically(self._record, "".join(lines).encode())
        write_atomically(self._pointer, f"{new}\n".encode())

    def _locked(self) -> FileLock:
        return FileLock(self.folder / ".lock")
