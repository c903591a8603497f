"""The chart and the alarms of a logged lot."""

from tests.wafer.probing import LEAKY, PLACES, probe


def test_a_retested_die_is_charted_where_it_was_first_tested(plant):
    failing = PLACES[::10]
    paths = [probe(f"{n}.stdf", dict.fromkeys(failing, LEAKY), wafer=str(n)) for n in range(1, 7)]
    plant.ingest(paths)
    before = [group.reject_rate for group in plant.summary(lot="L1").chart]
    again = [(place, LEAKY) for place in failing]
    plant.ingest([probe(f"re{n}.stdf", again, wafer=str(n), started=2_000) for n in range(1, 7)])
    assert len(before) > 3
    assert [group.reject_rate for group in plant.summary(lot="L1").chart] == before


def test_an_alarm_gives_the_title_of_a_numbered_test(plant):
    plant.ingest([probe("moved.stdf", dict.fromkeys(PLACES, 90.0))])
    (alarm,) = plant.summary(lot="L1").alarms
    assert (alarm.test, alarm.message.split(" has moved")[0]) == ("2", "2 (leak)")
