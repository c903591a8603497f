import json
import logging

from service.api.server.json_logs import FewWarnings, JsonFormatter


def record(level, second, message="refused"):
    fields = {"levelno": level, "levelname": "WARNING", "created": second, "msg": message}
    return logging.makeLogRecord(fields | {"path": "/a\nb"})


def test_odd_text_stays_on_its_line():
    line = JsonFormatter().format(record(logging.WARNING, 0, 'a\n"b\ud800'))
    assert "\n" not in line
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00+00:00",
        "level": "warning",
        "message": 'a\n"b\\ud800',
        "path": "/a\nb",
    }


def test_a_flood_of_warnings_is_cut_short_but_errors_never():
    few = FewWarnings()
    assert sum(few.filter(record(logging.WARNING, n / 10)) for n in range(1_200)) == 120
    assert few.filter(record(logging.ERROR, 119))
