"""An artifact as the bytes of a joblib file that cannot run code or change unnoticed."""

import hashlib
import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from chipqa.core.errors import InputError
from chipqa.core.verdicts import bin_name, names_a_bin
from chipqa.store.artifact import FORMAT, Artifact, version_of

MAX_BYTES = 128 * 2**20
_MAX_OPCODES = 2_000_000
_UNSIGNED = "0" * 64
_TEXT_OPCODES = {"SHORT_BINUNICODE", "BINUNICODE", "SHORT_BINBYTES", "BINBYTES"}
_REUSE_OPCODES = {"BINGET", "LONG_BINGET"}
_PLAIN_OPCODES = {
    *("PROTO", "FRAME", "MARK", "MEMOIZE", "STOP"),
    *("NONE", "NEWTRUE", "NEWFALSE", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("EMPTY_LIST", "APPEND", "APPENDS", "EMPTY_DICT", "SETITEM", "SETITEMS"),
    *_TEXT_OPCODES,
    *_REUSE_OPCODES,
}


class ArtifactError(InputError):
    """A file is not a whole, trustworthy artifact."""


def encode(artifact: Artifact) -> bytes:
    """The checksum, a SHA-256 of the file with 64 zeros in its place, covers every bit."""
    import joblib  # here, so that serving does without it

    file = io.BytesIO()
    joblib.dump({"checksum": _UNSIGNED, **artifact.model_dump()}, file, protocol=4)
    raw = file.getvalue()
    return raw.replace(_UNSIGNED.encode(), hashlib.sha256(raw).hexdigest().encode(), 1)


def read(path: Path) -> Artifact:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ArtifactError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        return decode(path.read_bytes())
    except OSError as error:
        raise ArtifactError(f"cannot read {path}: {error.strerror}") from error
    except ArtifactError as error:
        raise ArtifactError(f"cannot use {path}: {error}") from error


def decode(raw: bytes) -> Artifact:
    content = _load_plain_data(raw)
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise ArtifactError("it is not a chipqa model, or it is corrupt")
    if content["format"] > FORMAT:
        raise ArtifactError(
            f"it has the newer format {content['format']}, and this chipqa reads up to {FORMAT}; "
            "upgrade chipqa"
        )
    checksum = str(content.pop("checksum", "")).encode(errors="replace")
    unsigned = raw.replace(checksum, _UNSIGNED.encode(), 1)
    if hashlib.sha256(unsigned).hexdigest().encode() != checksum:
        raise ArtifactError("its checksum does not match, so it is corrupt; copy or train it again")
    try:
        return Artifact.model_validate(migrate(content))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ArtifactError(f"it is not a valid model: {place}: {first['msg']}") from error
    except (LookupError, TypeError, AttributeError) as error:
        raise ArtifactError(f"it is not a valid model of format {content['format']}") from error


def _load_plain_data(raw: bytes) -> Any:
    if not raw.startswith(pickle.PROTO + b"\x04"):
        raise ArtifactError("it is not a chipqa model, or it is empty or corrupt")
    try:
        _check_opcodes(raw)
        return pickle.loads(raw)
    except ArtifactError:
        raise
    except Exception as error:  # a damaged pickle fails with nearly any type
        raise ArtifactError("it is truncated or corrupt; copy or train it again") from error


def _check_opcodes(raw: bytes) -> None:
    """Allow only lists, dicts and scalars, in a file that cannot expand beyond the size limit."""
    memo: list[int] = []  # the size of each remembered value; containers may not be reused
    size = expanded = 0
    for count, (opcode, argument, _) in enumerate(pickletools.genops(raw)):
        if opcode.name not in _PLAIN_OPCODES:
            raise ArtifactError(
                f"it holds more than plain data ({opcode.name}), so it is corrupt "
                "or not a chipqa model"
            )
        if opcode.name == "MEMOIZE":
            memo.append(size)
        elif opcode.name in _REUSE_OPCODES:
            expanded += memo[argument]  # type: ignore[index]
        size = len(argument) if opcode.name in _TEXT_OPCODES else MAX_BYTES + 1  # type: ignore[arg-type]
        if expanded > MAX_BYTES or count > _MAX_OPCODES:
            raise ArtifactError("it expands beyond any model, so it is corrupt or not a model")


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """An earlier format's content as today's. The model keeps the version that it had."""
    if content["format"] < FORMAT:
        content = content | {"migrated_from": content.get("migrated_from") or version_of(content)}
    if content["format"] == 1:
        # Format 1 required and fitted every test. Its spec limits cut the guard's box, so that a
        # chip beyond them is out_of_range: stating them as limits would change that reason.
        sides = dict.fromkeys(("low", "high", "range_low", "range_high"))
        unlimited: dict[str, Any] = {"required": True, **sides, "good_over_range": []}
        limits = [{"test": test} | unlimited for test in content["feature_map"]["tests"]]
        content |= {"format": 2, "limits": limits}
    if content["format"] == 2:
        label, accept = content["training"]["label"], content["training"]["accept"]
        bins = {"column": label, "good": [bin_name(accept) or accept], "failing": None}
        tester = {
            "bins": bins if names_a_bin(label) else None,
            "unmeasured": "reject",
            "settled": None,
        }
        content |= {"format": 3, "tester": tester}
    if content["format"] == 3:
        content |= {"format": 4}  # it only added fields, which have defaults
    return content
