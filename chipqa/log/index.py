"""Finds the records that hold a chip id or a lot, for far less than an indexed row a chip.

An entry pairs a hash with a record's key. Each commit adds its entries as one row, to the unsorted
bucket. Now and then those are sorted by hash: a few get a bucket for each hash, and many share
1,024 buckets, so that a row still carries many entries. A search reads three buckets in one query.
"""

from collections.abc import Mapping

import numpy as np
import sqlalchemy as sql

from chipqa.log.schema import buckets, records

SORT_AFTER_ROWS = 256
SORT_AFTER_ENTRIES = 131_072
_SHARE_FROM_ENTRIES = 16_384
_SHARED_BUCKETS = 1_024  # numbered -1,024 to -1; a hash's own bucket has the hash's number
_UNSORTED = -_SHARED_BUCKETS - 1
_ENTRY = np.dtype([("hash", "<u4"), ("time", "<i8")])
ENTRY_BYTES = _ENTRY.itemsize
_INSERT = buckets.insert().inline()


def add(connection: sql.Connection, hashes_by_time: Mapping[int, bytes]) -> int:
    """Index new records. Returns the number of entries."""
    hashes = np.frombuffer(b"".join(hashes_by_time.values()), "<u4")
    if len(hashes):
        entries = np.empty(len(hashes), _ENTRY)
        entries["hash"] = hashes
        counts = [len(packed) // 4 for packed in hashes_by_time.values()]
        entries["time"] = np.repeat(list(hashes_by_time), counts)
        row = {"bucket": _UNSORTED, "newest": max(hashes_by_time), "entries": entries.tobytes()}
        connection.execute(_INSERT, row)
    return len(hashes)


def sort(connection: sql.Connection) -> None:
    # Deleting claims the rows. Those that another replica has claimed are passed over, not waited
    # for, as its session may be stuck.
    unsorted = sql.select(buckets.c.id).where(buckets.c.bucket == _UNSORTED)
    unclaimed = buckets.c.id.in_(unsorted.with_for_update(skip_locked=True))
    claim = buckets.delete().where(unclaimed).returning(buckets.c.entries)
    entries = np.frombuffer(b"".join(connection.scalars(claim).all()), _ENTRY)
    if not len(entries):
        return
    targets = entries["hash"].astype(np.int64)
    if len(entries) >= _SHARE_FROM_ENTRIES:
        targets = (targets % _SHARED_BUCKETS - _SHARED_BUCKETS).astype(np.int16)  # sorts by radix
    order = np.argsort(targets, kind="stable")
    targets, packed = targets[order], entries.take(order).tobytes()
    starts = np.flatnonzero(np.r_[True, targets[1:] != targets[:-1]])
    edges = (np.r_[starts, len(entries)] * ENTRY_BYTES).tolist()
    newest = int(entries["time"].max())
    rows = [
        {"bucket": bucket, "newest": newest, "entries": packed[start:end]}
        for bucket, start, end in zip(targets[starts].tolist(), edges, edges[1:], strict=False)
    ]
    connection.execute(_INSERT, rows)


def search(connection: sql.Connection, wanted: int) -> set[int]:
    """The keys of the records that may hold a value with this hash."""
    places = [_UNSORTED, wanted % _SHARED_BUCKETS - _SHARED_BUCKETS, wanted]
    rows = connection.scalars(sql.select(buckets.c.entries).where(buckets.c.bucket.in_(places)))
    entries = np.frombuffer(b"".join(rows.all()), _ENTRY)
    return set(entries["time"][entries["hash"] == wanted].tolist())


def prune(connection: sql.Connection, most: int) -> int:
    """Delete some of the rows that name only records now gone. Returns how many."""
    oldest = sql.func.coalesce(
        sql.select(sql.func.min(records.c.time)).scalar_subquery(), 2**63 - 1
    )
    stale = sql.select(buckets.c.id).where(buckets.c.newest < oldest).order_by(buckets.c.id)
    return connection.execute(buckets.delete().where(buckets.c.id.in_(stale.limit(most)))).rowcount
