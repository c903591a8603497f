"""STDF V4 datalogs, written by the specification and without chipqa."""

import struct

from chipqa.files.sources import read_tables
from tests.files.samples import save
from tests.files.scoring import to_score

NOWHERE = (-32768, -32768)
PASS, SAME_ID, SAME_PLACE, ABNORMAL, FAIL, NO_VERDICT = 0, 1, 2, 4, 8, 16  # PART_FLG
ALARM, INVALID, NOT_RUN, UNJUDGED, FAILED = 1, 2, 16, 64, 128  # TEST_FLG
BOTH_LIMITS, DEFAULT_LIMITS, NO_LOW, NO_HIGH = 0x0E, 0x3E, 0x4E, 0x8E  # OPT_FLAG


def texts(*values):
    return b"".join(bytes([len(text)]) + text.encode() for text in values)


class Datalog:
    def __init__(self, order="<", lot="L1", started=0, retest=" ", step="FT1", **header):
        """The `header` may have a part, mode, program, revision, sublot and temperature."""
        self.order, self.content = order, b""
        self.add(0, 10, "BB", 2 if order == "<" else 1, 4)
        fields = 0, started, 1, f"{header.get('mode', 'P')}{retest} ".encode(), 0, b" "
        job = header.get("program", "d"), header.get("revision", "")
        names = (
            lot,
            header.get("part", "a"),
            "b",
            "c",
            *job,
            header.get("sublot", ""),
            *[""] * 3,
            step,
        )
        self.add(1, 10, "IIB3sHc", *fields, tail=texts(*names, header.get("temperature", "")))

    def add(self, kind, subtype, layout, *fields, tail=b""):
        body = struct.pack(self.order + layout, *fields) + tail
        self.content += struct.pack(self.order + "HBB", len(body), kind, subtype) + body
        return self

    def wafer(self, name, head=1):
        return self.add(2, 10, "BBI", head, 255, 0, tail=texts(name))

    def axes(self, letters, centre=NOWHERE):
        """Where x and y grow, and where the flat is, as in `RDD`."""
        x, y, flat = (letter.encode() for letter in letters)
        return self.add(2, 30, "fffBchhcc", 0, 0, 0, 3, flat, *centre, x, y)

    def wafer_end(self, name, head=1, parts=0, retests=0):
        return self.add(2, 20, "BB6I", head, 255, 0, parts, retests, 0, 0, 0, tail=texts(name))

    def counts(self, parts, retests=2**32 - 1, head=255, site=255):
        return self.add(1, 30, "BBII", head, site, parts, retests)

    def scan(self, test, flags, text="", goes_on=False):
        fields = goes_on, test, 1, 1, 1, flags
        return self.add(15, 30, "BIBBHB", *fields, tail=texts("", text, "", "", "") + bytes(70))

    def pin(self, index, name, site=1):
        return self.add(
            1, 60, "HH", index, 0, tail=texts(f"ch{index}", "", name) + bytes([1, site])
        )

    def start(self, site=1, head=1):
        return self.add(5, 10, "BB", head, site)

    def result(self, test, value, site=1, head=1, flags=(0, 0), text="", limits=None, unit="V"):
        """`limits` are OPT_FLAG, the low and the high one."""
        tail = texts(text) if text else b""
        if limits:
            options, low, high = limits
            stated = struct.pack(self.order + "Bbbbff", options, 6, 6, 6, low, high)
            tail = texts(text, "") + stated + texts(unit)
        return self.add(15, 10, "IBBBBf", test, head, site, *flags, value, tail=tail)

    def results(self, test, values, pins=(), site=1, flags=0, text=""):
        tail = bytes((len(pins) + 1) // 2) + struct.pack(f"{self.order}{len(values)}f", *values)
        if pins or text:
            layout = f"{self.order}Bbbbffff{len(pins)}H"
            tail += texts(text, "") + struct.pack(layout, BOTH_LIMITS, 0, 0, 0, 0, 9, 0, 0, *pins)
        fields = test, 1, site, flags, 0, len(pins), len(values)
        return self.add(15, 15, "IBBBBHH", *fields, tail=tail)

    def functional(self, test, flags, text=""):
        tail = b"\xff" + bytes(32) + texts("", "", "", text) if text else b""
        return self.add(15, 20, "IBBB", test, 1, 1, flags, tail=tail)

    def end(self, part, flags, site=1, head=1, at=NOWHERE, good_bin=1):
        fields = head, site, flags, 2, 5 if flags & FAIL else good_bin, 1, *at, 0
        return self.add(5, 20, "BBBHHHhhI", *fields, tail=texts(part))

    def part(self, part, value, flags=PASS, at=NOWHERE, limits=None):
        failed = (FAILED if flags & FAIL else 0, 0)
        return self.start().result(10, value, flags=failed, limits=limits).end(part, flags, at=at)

    def close(self):
        return self.add(1, 20, "I", 0).content


def saved(folder, *logs):
    contents = (log if isinstance(log, bytes) else log.close() for log in logs)
    return [save(folder, content, f"{n}.stdf") for n, content in enumerate(contents)]


def tables(folder, *logs):
    return read_tables(saved(folder, *logs))[0]


def scored(folder, *logs, tests=("10",)):
    chips = to_score(saved(folder, *logs), tests)
    return dict(zip(chips.ids.tolist(), chips.scores.tolist(), strict=True))
