import gzip
import struct
import sys

import numpy as np
import pytest

from service.errors import InputError
from service.tables.chips import LeftOut, TestSpec
from service.tables.reading import read_training_chips
from tests.tables.samples import names, read, save
from tests.tables.scoring import to_score

pytest.importorskip("stdf_convert")

NOWHERE = (-32768, -32768)
PASS, FAIL, NO_VERDICT = 0, 8, 16


class Datalog:
    """Writes STDF V4 records by the specification."""

    def __init__(self, order="<", lot="L1", started=0):
        self.order, self.content = order, b""
        self.add(0, 10, "BB", 2 if order == "<" else 1, 4)
        self.add(1, 10, "IIB3sHc", 0, started, 1, b"P  ", 0, b" ", tail=self.texts(lot, *"abcd"))

    def add(self, kind, subtype, layout, *fields, tail=b""):
        body = struct.pack(self.order + layout, *fields) + tail
        self.content += struct.pack(self.order + "HBB", len(body), kind, subtype) + body
        return self

    def texts(self, *texts):
        return b"".join(bytes([len(text)]) + text.encode() for text in texts)

    def wafer(self, name):
        return self.add(2, 10, "BBI", 1, 255, 0, tail=self.texts(name))

    def start(self, site=1, head=1):
        return self.add(5, 10, "BB", head, site)

    def result(self, test, value, site=1, head=1, flags=(0, 0), about=None):
        tail = b""
        if about:
            title, unit, options, low, high = about
            limits = struct.pack(self.order + "Bbbbff", options, 6, 6, 6, low, high)
            tail = self.texts(title, "") + limits + self.texts(unit)
        return self.add(15, 10, "IBBBBf", test, head, site, *flags, value, tail=tail)

    def end(self, part, flags, site=1, head=1, at=NOWHERE):
        fields = head, site, flags, 2, 5 if flags & FAIL else 1, 1, *at, 0
        return self.add(5, 20, "BBBHHHhhI", *fields, tail=self.texts(part))

    def part(self, part, value, flags=PASS, at=NOWHERE):
        return self.start().result(10, value).end(part, flags, at=at)

    def close(self):
        return self.add(1, 20, "I", 0).content


def multi_site(order="<"):
    log = Datalog(order)
    log.result(10, 0, flags=(16, 0), about=("Vref", "V", 0b1110, 0.9, 1.3))  # defaults only
    log.start(1).start(2).start(1, head=2)
    log.result(10, 1.25, 2).result(10, 1.2, 1).result(10, 1.1, 1, head=2)
    log.result(20, 3e-4, 1, about=("Idd", "A", 0b0100_1110, 7, 5e-4))
    log.result(20, 6e-4, 1, head=2, flags=(128, 8)).result(20, 4e-4, 2)
    log.end("B", PASS, 2).end("C", FAIL, 1, head=2).end("A", PASS, 1)
    log.start(1).start(2)
    log.result(10, 1.0, 1).result(10, 1.15, 2, flags=(0, 4))
    log.result(20, 0, 1, flags=(2, 0)).result(20, 2e-4, 2)
    return log.end("D", FAIL, 1).end("E", NO_VERDICT, 2).close()


def scored(folder, *contents, tests=("10",)):
    paths = [save(folder, content, f"{n}.stdf") for n, content in enumerate(contents)]
    chips = to_score(paths, tests)
    return dict(zip(chips.ids, chips.scores.tolist(), strict=True))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_results_join_their_parts_by_head_and_site(tmp_path, order, pack):
    chips = read(tmp_path, pack(multi_site(order)))
    assert chips.tests == [
        TestSpec("10", "V", 0.9, 1.3, "Vref"),
        TestSpec("20", "A", None, 5e-4, "Idd"),
    ]
    assert chips.scores.tolist() == [[1.25, 4e-4], [1.1, 6e-4], [1.2, 3e-4]]
    assert chips.good.tolist() == [True, False, True]
    assert "Test 10 is 'Vref', 20 is 'Idd'." in chips.notes
    assert chips.left_out == [LeftOut("no score for 20", 0, 1)]


def test_invalid_results_are_missing(tmp_path):
    chips = scored(tmp_path, multi_site(), tests=["10", "20"])
    np.testing.assert_array_equal([chips["D"], chips["E"]], [[1.0, np.nan], [np.nan, 2e-4]])


def test_tests_go_by_title_too_and_bins_can_be_the_label(tmp_path):
    chips = read(tmp_path, multi_site(), tests=["vref"], label="hard_bin", accept="1")
    assert (names(chips), chips.good.tolist()) == (["10"], [True, False, True, False])


def test_a_retested_die_counts_once_on_each_wafer(tmp_path):
    log = Datalog().wafer("1").part("a", 1, FAIL, (0, 0)).part("b", 2, at=(0, 1))
    log.part("c", 3, at=(0, 0)).wafer("2").part("d", 4, at=(0, 0))
    assert scored(tmp_path, log.close()) == {"b": [2], "c": [3], "d": [4]}


def test_the_later_datalog_holds_the_retest(tmp_path):
    first = Datalog(started=1).wafer("1").part("a", 1, FAIL, (0, 0)).part("b", 2, at=(0, 1))
    retest = Datalog(started=2).wafer("1").part("c", 3, at=(0, 0))
    other_lot = Datalog(lot="L2").wafer("1").part("d", 4, at=(0, 0))
    assert list(scored(tmp_path, retest.close(), first.close(), other_lot.close())) == list("cbd")


@pytest.mark.parametrize("at", [NOWHERE, (0, 0)])
def test_packaged_parts_merge_only_when_flagged(tmp_path, at):
    log = Datalog().part("a", 1, FAIL, at).part("b", 2, at=at).part("a", 3, PASS | 1, at)
    assert scored(tmp_path, log.close()) == {"b": [2], "a": [3]}


def test_a_result_between_parts_belongs_to_neither(tmp_path):
    log = Datalog().part("a", 1).result(10, 9).start().end("b", FAIL)
    assert np.isnan(scored(tmp_path, log.close())["b"][0])


def test_a_test_with_several_results(tmp_path):
    log = Datalog().start().add(15, 15, "IBBBBHHff", 30, 1, 1, 0, 0, 0, 2, 0.5, 0.25).end("a", PASS)
    assert scored(tmp_path, log.close(), tests=["30.2", "30.1"]) == {"a": [0.25, 0.5]}


def test_a_test_run_twice_keeps_its_last_result(tmp_path):
    log = Datalog().start().result(10, 1).result(10, 2).end("a", PASS).part("b", 3, FAIL)
    chips = read(tmp_path, log.close())
    assert chips.scores.tolist() == [[2], [3]]
    assert any("more than once" in note for note in chips.notes)


@pytest.mark.parametrize("lost", [11, 25, 33, 70])
def test_a_datalog_cut_short_is_refused(tmp_path, lost):
    with pytest.raises(InputError, match=r"cut short|damaged"):
        read(tmp_path, multi_site()[:-lost])


def test_without_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "stdf_convert", None)
    with pytest.raises(InputError, match=r'pip install "\.\[stdf\]"'):
        read(tmp_path, multi_site())


def test_a_real_wafer(public_data):
    paths = [public_data / "lot2.stdf.gz"]
    dies = to_score(paths, ["1000"])
    assert (len(dies.ids), dies.labels.bad.sum()) == (1_456, 67)
    assert "1,569 part records" in dies.notes[0]

    chips = read_training_chips(paths, tests=["1000", "1010"])
    assert (len(chips.good), (~chips.good).sum()) == (728, 25)
    assert sum(each.bad for each in chips.left_out) == 67 - 25
    assert chips.tests[0] == TestSpec("1000", "v", -0.9, -0.4, "glxy_SS_IH <> glxy_pin2")

    chosen = read_training_chips(paths)
    assert (chosen.good.sum(), (~chosen.good).sum()) == (703, 15)
    with pytest.raises(InputError, match="score for 1650,"):
        read_training_chips(paths, tests=["1000", "1650"])
