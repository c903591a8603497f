"""Which rows of later verdicts name which chips."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice, product

import numpy as np
import pyarrow as pa

from service.errors import InputError
from service.identity import canonical_id
from service.model.arrays import Flags, Indices
from service.tables.chips import Identity
from service.text import listed, printable

Key = tuple[str, ...]
BY_ID: Key = ("chip_id",)
BY_PLACE: Key = ("x", "y")

_SCOPE: Key = ("lot", "wafer")  # part of any key, wherever both sides have them
_FIELDS: Key = (*_SCOPE, *BY_PLACE, *BY_ID)
_NONE = -1


@dataclass(frozen=True)
class Match:
    """A number for each chip, shared by its retests, and for each row that of its chip or -1."""

    chips: Indices
    rows: Indices


class Sides:
    """The identities of the chips and of the rows, as numbers that can be compared."""

    def __init__(self, chips: Identity, rows: Identity) -> None:
        self._identities = chips, rows
        self._chips = slice(0, len(chips["file"]))
        self._rows = slice(len(chips["file"]), None)
        self._spelled: dict[str, Indices] = {}
        self._canonical: dict[str, Indices] = {}
        for name in _FIELDS:
            kind = pa.int64() if name in BY_PLACE else pa.large_string()
            both = [
                side[name].cast(kind).combine_chunks()
                if name in side
                else pa.nulls(len(side["file"]), kind)
                for side in (chips, rows)
            ]
            encoded = pa.concat_arrays(both).dictionary_encode()
            self._spelled[name] = self._canonical[name] = _indices(encoded)
            if name not in BY_PLACE:
                ids = pa.array(map(canonical_id, encoded.dictionary.to_pylist()), kind)
                same = np.append(_indices(ids.dictionary_encode()), _NONE)
                self._canonical[name] = same[self._spelled[name]]

    def rows_with(self, key: Key) -> Flags:
        return self._have(key)[self._rows]

    def shared(self, key: Key) -> Key:
        """The fields that a join by this key compares."""
        return (*(f for f in _SCOPE if all(f in side for side in self._identities)), *key)

    def match(self, key: Key, rows: Flags, passed: Flags) -> Match:
        """Match these rows. `passed` are the chips that did not fail their own test."""
        telling = [field for field in _FIELDS if field in key or field not in BY_ID]
        chips = _numbered(self._spelled[field][self._chips] for field in telling)
        numbers = cache(lambda scope: _numbered(self._canonical[f] for f in (*scope, *key)))
        found, matches = np.full(len(rows), _NONE), np.zeros(len(rows), np.intp)
        scopes = self._by_scope(self._have(key)[self._chips], self._chips)
        for (of_chips, these), (of_rows, those) in product(
            scopes, self._by_scope(rows, self._rows)
        ):
            number = numbers(tuple(field for field in of_chips if field in of_rows))
            first = these[np.unique(chips[these], return_index=True)[1]]
            chip_at = np.full(len(number), _NONE)
            chip_at[number[first]] = chips[first]
            wanted = number[self._rows][those]
            matches[those] += np.bincount(number[first], minlength=len(number))[wanted]
            found[those] = np.maximum(found[those], chip_at[wanted])

        # A chip that failed and then passed was retested. Two that passed may be two chips.
        placed = self._have((*_SCOPE, *BY_PLACE))[self._chips]
        twins = np.bincount(chips[passed & ~placed], minlength=len(chips)) > 1
        if len(doubtful := np.flatnonzero((matches > 1) | ((found >= 0) & twins[found]))):
            raise self._several_chips(key, doubtful)
        self._check_rows(key, Match(chips, found))
        return Match(chips, found)

    def examples(self, side: int, positions: Iterable[int]) -> str:
        """Of the chips (side 0) or the rows (side 1), as messages name them."""
        identity = self._identities[side]
        examples = []
        for at in islice(positions, 3):
            values = {name: identity[name][at].as_py() for name in _FIELDS if name in identity}
            parts = [f"{name} {value!r}" for name, value in values.items() if value is not None]
            examples.append(f"({printable(', '.join(parts)) or 'no id'})")
        return f"{listed(examples)} in {identity['file'][at].as_py()}"

    def _several_chips(self, key: Key, rows: Indices) -> InputError:
        alike = np.ones(self._chips.stop, np.bool_)
        for field in (*_SCOPE, *key):
            codes = self._canonical[field]
            if (wanted := codes[self._rows][rows[0]]) != _NONE:
                alike &= np.isin(codes[self._chips], (wanted, _NONE) if field in _SCOPE else wanted)
        return InputError(
            f"the later verdict {self.examples(1, rows[:1])} is ambiguous: it matches "
            f"{alike.sum():,} chips, such as {self.examples(0, np.flatnonzero(alike))}; "
            "give both sides a lot and a wafer, or ids that are unique"
        )

    def _check_rows(self, key: Key, match: Match) -> None:
        """Rows for one chip may repeat, but not differ in lot, wafer or the spelling of its id."""
        fields = [self._canonical[field] for field in _SCOPE] + [self._spelled[f] for f in key]
        matched = np.flatnonzero(match.rows >= 0)
        names = _numbered(codes[self._rows][matched] for codes in fields)
        distinct = matched[np.unique(names, return_index=True)[1]]
        counts = np.bincount(match.rows[distinct], minlength=1)
        if counts.max() > 1:
            rows, chips = distinct[match.rows[distinct] == counts.argmax()], match.chips
            raise InputError(
                f"the later verdicts {self.examples(1, rows)} are ambiguous: all match the one "
                f"chip {self.examples(0, np.flatnonzero(chips == counts.argmax())[:1])}; "
                "give both sides a lot and a wafer, or ids that are unique"
            )

    def _have(self, fields: Key) -> Flags:
        have: Flags = np.all([self._spelled[field] != _NONE for field in fields], axis=0)
        return have

    def _by_scope(self, chosen: Flags, side: slice) -> list[tuple[Key, Indices]]:
        """The chosen positions of one side, by which of lot and wafer they have."""
        groups = []
        for has in product((True, False), repeat=len(_SCOPE)):
            alike = [
                self._have((f,))[side] == wanted for f, wanted in zip(_SCOPE, has, strict=True)
            ]
            if len(positions := np.flatnonzero(np.all([chosen, *alike], axis=0))):
                groups.append((tuple(compress(_SCOPE, has)), positions))
        return groups


def _indices(encoded: pa.DictionaryArray) -> Indices:
    return np.asarray(encoded.indices.fill_null(_NONE), np.intp)


def _numbered(fields: Iterable[Indices]) -> Indices:
    """A number from 0 for each position, shared by those that agree in every field."""
    numbers: Indices = np.zeros(1, np.intp)
    for codes in fields:
        pairs = numbers * (codes.max(initial=0) + 2) + codes + 1
        numbers = _indices(pa.array(pairs).dictionary_encode())
    return numbers
