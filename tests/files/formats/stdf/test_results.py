import numpy as np
import pytest

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.options import Expected
from chipqa.files.reading import read_to_decide
from tests.files.formats.stdf.datalogs import (
    ALARM,
    BOTH_LIMITS,
    DEFAULT_LIMITS,
    FAIL,
    FAILED,
    INVALID,
    NO_HIGH,
    NOT_RUN,
    PASS,
    UNJUDGED,
    Datalog,
    saved,
    scored,
    tables,
)
from tests.files.samples import read, save, to_train


def by_name(table):
    return {c.name: c.cells.to_pylist() for c in table.columns if c.spec.title is not None}


def with_texts(*texts):
    log = Datalog().start()
    for value, text in enumerate(texts):
        log.result(7, value, text=text)
    return log.result(8, 9, text="iq").end("a", PASS)


def test_one_number_with_different_texts_is_several_tests(tmp_path):
    (table,) = tables(tmp_path, with_texts("vref", "idd"))
    assert by_name(table) == {"7:vref": [0], "7:idd": [1], "8": [9]}


def test_names_hold_from_one_file_to_the_next(tmp_path):
    assert scored(tmp_path, with_texts("vref"), tests=["7:vref"]) == {"a": [0]}
    trained = Expected([TestSpec("7", title="idd")], ["7"])
    chips = read_to_decide(saved(tmp_path, with_texts("vref", "idd")), trained)
    assert chips.scores[:, 0].tolist() == [1]
    logs = with_texts("vref", "idd"), with_texts("leak"), with_texts("vref")
    assert [list(by_name(table))[:-1] for table in tables(tmp_path, *logs)] == [
        ["7:vref", "7:idd"],
        ["7:leak"],
        ["7:vref"],
    ]


def test_results_with_no_text_under_a_shared_number_are_refused(tmp_path):
    with pytest.raises(InputError, match="number 7 for several tests"):
        tables(tmp_path, with_texts("vref", "idd", ""))


def test_a_text_that_ends_in_each_sites_channel_is_one_test(tmp_path):
    log = Datalog().start(1).start(2).result(7, 1, 1, text="leak VDD 3.a1")
    log.result(7, 2, 2, text="leak VDD 3.a2").end("a", PASS, 1).end("b", PASS, 2)
    assert by_name(tables(tmp_path, log)[0]) == {"7": [1, 2]}


def moving_limits(failing):
    log = Datalog().part("a", 1.5, limits=(BOTH_LIMITS, 1, 2)).part("b", 1.6)
    log.part("c", 2.5, limits=(BOTH_LIMITS, 2, 3)).part("d", 1.7, limits=(DEFAULT_LIMITS, -9, 9))
    return log.part("e", failing, FAIL).close()


@pytest.mark.parametrize(("failing", "held_back"), [(3.5, False), (2.5, True)])
def test_the_widest_limits_stand(tmp_path, failing, held_back):
    chips = read(tmp_path, moving_limits(failing))
    assert (chips.tests[0].low_limit, chips.tests[0].high_limit) == (1, 3)
    assert any("the widest stand" in note for note in chips.reading.notes)
    assert ["accept 1 part" in each for each in chips.reading.objections] == [True] * held_back


def test_given_limits_settle_it(tmp_path):
    limits = save(tmp_path, "test,low,high\n10,1,2.6\n", "limits.csv")
    assert read(tmp_path, moving_limits(2.7), limits=limits).reading.objections == []


def test_between_files_the_tightest_stand(tmp_path):
    other = Datalog().part("a", 2, limits=(NO_HIGH, 1.2, 0))
    test = to_train(saved(tmp_path, moving_limits(3.5), other)).tests[0]
    assert (test.low_limit, test.high_limit) == (1.2, 3)


@pytest.mark.parametrize(("good", "tighter"), [(1.5, True), (2, False)])
def test_a_tester_may_fail_a_result_on_the_limit(tmp_path, good, tighter):
    log = Datalog().part("a", good, limits=(BOTH_LIMITS, 1, 2)).part("b", 2, FAIL)
    spec = tables(tmp_path, log)[0].column("10").spec
    assert (spec.low_limit, spec.high_limit) == (1, 1.9999999 if tighter else 2)


@pytest.mark.parametrize("flag", [ALARM, INVALID])
def test_a_failure_with_no_usable_value_is_infinite(tmp_path, flag):
    log = Datalog().start().result(10, 1.5, flags=(FAILED | flag, 0)).end("a", FAIL)
    assert scored(tmp_path, log) == {"a": [np.inf]}


def test_a_test_run_twice_keeps_its_last_result_or_the_fatal_one(tmp_path):
    log = Datalog()
    for name, verdict in (("a", PASS), ("b", FAIL)):
        log.start().result(10, 9, flags=(FAILED, 0)).result(10, 2)
        log.result(10, 0, flags=(NOT_RUN, 0)).end(name, verdict)
    chips = read(tmp_path, log.close())
    assert chips.scores.tolist() == [[2], [9]]
    assert any("more than once" in note for note in chips.reading.notes)


def test_several_results_with_no_pins_go_by_position(tmp_path):
    log = Datalog().start().results(30, [0.5, 0.25]).end("a", PASS)
    assert scored(tmp_path, log, tests=["30.2", "30.1"]) == {"a": [0.25, 0.5]}


def test_several_results_go_by_their_pins(tmp_path):
    log = Datalog().pin(1, "VDD").pin(2, "OUT").pin(3, "").pin(11, "VDD", 2).pin(12, "OUT", 2)
    log.start().results(30, [1, 2, 3], [1, 2, 3], text="leak").end("a", PASS)
    log.start().results(30, [5, 4], [2, 1]).end("b", PASS)
    log.start(2).results(30, [6, 7], [11, 12], site=2).end("c", PASS, 2)
    log = log.start().results(30, [7, 8, 9]).end("d", PASS).close()
    expected = {"30.VDD": [1, 4, 6, 7], "30.OUT": [2, 5, 7, 8], "30.ch3": [3, np.nan, np.nan, 9]}
    np.testing.assert_equal(by_name(tables(tmp_path, log)[0]), expected)
    assert scored(tmp_path, log, tests=["30.2"])["b"] == [5]  # as release 0.1.0 named it


def test_a_record_may_count_its_pins_and_leave_them_out(tmp_path):
    log = Datalog().pin(1, "A").pin(2, "B").start().results(30, [1, 2], [2, 1]).end("a", PASS)
    log.start().add(15, 15, "IBBBBHHBff", 30, 1, 1, 0, 0, 2, 2, 0, 3, 4).end("b", PASS)
    assert by_name(tables(tmp_path, log)[0]) == {"30.B": [1, 3], "30.A": [2, 4]}


def test_two_pins_of_one_name_stay_apart(tmp_path):
    log = Datalog().pin(1, "VDD").pin(2, "VDD").start().results(30, [1, 2], [2, 1]).end("a", PASS)
    assert by_name(tables(tmp_path, log)[0]) == {"30.VDD (2)": [1], "30.VDD": [2]}


def test_several_results_may_fail_with_no_values(tmp_path):
    log = Datalog().start().results(30, [], flags=FAILED).end("a", FAIL)
    log.start().results(30, []).end("b", PASS)
    np.testing.assert_equal(by_name(tables(tmp_path, log)[0]), {"30": [np.inf, np.nan]})


def test_a_functional_test_passes_at_one(tmp_path):
    log = Datalog()
    for flags in (0, FAILED, FAILED | ALARM, NOT_RUN, UNJUDGED):
        log.start().result(10, flags / 99).functional(40, flags, "scan")
        log.end("a", FAIL if flags & FAILED else PASS)
    chips = read(tmp_path, log.close())
    assert chips.tests[-1] == TestSpec("40", None, 1, 1, "scan")
    np.testing.assert_array_equal(chips.scores[:, -1], [1, 0, 0, np.nan, np.nan])


def test_a_functional_test_may_share_a_number(tmp_path):
    log = Datalog().start().result(10, 5, text="vol").functional(10, 0, "vol").end("a", PASS)
    assert by_name(tables(tmp_path, log)[0]) == {"10:vol": [5], "10:vol functional": [1]}


@pytest.mark.parametrize("numbers", [(1, 2), (2, 1), (11, 12), (2, 3)])
def test_a_renumbered_test_is_found_by_its_text(tmp_path, numbers):
    log = Datalog().start().result(numbers[0], 5, text="vref").result(numbers[1], 6, text="idd")
    known = Expected([TestSpec("1", title="vref"), TestSpec("2", title="idd")], ["1", "2"])
    chips = read_to_decide(saved(tmp_path, log.end("a", PASS)), known)
    assert chips.scores.tolist() == [[5, 6]]
    for text in ("idd,vref\n6.5,5.5\n", "2,1\n6.5,5.5\n"):
        chips = read_to_decide([save(tmp_path, text)], known)
        assert chips.scores.tolist() == [[5.5, 6.5]]


@pytest.mark.parametrize("reading", [0, INVALID])
def test_a_test_that_logs_only_its_verdict_stops_the_parts_that_failed_it(tmp_path, reading):
    log = Datalog()
    for part in range(8):
        failed = part == 5
        log.start().result(10, 1 + part % 3 / 7, text="vref")
        log.result(11, 0, flags=(reading | FAILED * failed, 0), text="scan")
        log.end(str(part), FAIL if failed else PASS)
    chips = to_train(saved(tmp_path, log))
    assert [test.name for test in chips.tests] == ["10", "11"]
    assert np.isinf(chips.scores[:, 1]).tolist() == (~chips.good).tolist()
    assert not chips.reading.notes  # the file's own ids and bins are not worth one


@pytest.mark.parametrize("text", ["vref 10.a{}", "vref_S{}"])
def test_texts_that_end_in_a_sites_channel_are_one_test_in_every_file(tmp_path, text):
    def on_sites(*sites):
        log = Datalog()
        for site in sites:
            log.start(site).result(7, site, site, text=text.format(site)).end("a", PASS, site)
        return log

    found = tables(tmp_path, on_sites(1, 2), on_sites(2))
    assert list(map(by_name, found)) == [{"7": [1, 2]}, {"7": [2]}]
