import pytest

import chipqa
from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.reading import read_records, read_to_train
from tests.files.formats.stdf.datalogs import Datalog, saved
from tests.files.samples import CLEAN, save


def geometry(chips):
    return chips.identity["datalog"][0].geometry


def test_a_stated_wafer_overrules_the_file(tmp_path):
    log = Datalog().add(2, 30, "fffBchh2s", 8, 40, 100, 4, b"L", 0, 0, b"RU")
    paths = saved(tmp_path, log.part("a", 1).part("b", 2))
    assert geometry(read_to_train(paths)) == Geometry("right", "up", "left", 2.54, 1.016)
    options = ReadOptions(layout=save(tmp_path, '[wafer]\ny_grows = "down"\ndie_width = 3', "l"))
    assert geometry(read_to_train(paths, options)) == Geometry("right", "down", "left", 3, 1.016)


def test_a_model_remembers_the_wafer(tmp_path):
    path, layout = save(tmp_path, CLEAN), save(tmp_path, '[wafer]\ny_grows = "down"', "l")
    chipqa.train(path, layout=layout, degree=1, regularization=1).save(tmp_path, promote=True)
    expected = Expected.by(chipqa.load(tmp_path).artifact)
    assert geometry(read_records(path, expected)) == Geometry(y_grows="down")
    assert geometry(chipqa.read(path).for_model(expected)) == Geometry(y_grows="down")
    more = ReadOptions(layout=save(tmp_path, '[wafer]\nflat = "up"', "l"))
    assert geometry(read_records(path, expected, more)) == Geometry(y_grows="down", flat="up")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[wafer", "not TOML.*chipqa inspect"),
        ("[waver]", r"no table \[waver\]; there are file, rows"),
        ("[wafer]\nnotch = 1", "no key 'notch'; there are x_grows"),
        ('[wafer]\nflat = "south"', "flat cannot be 'south'.*'up', 'down'"),
        ("[wafer]\ndie_width = nan", "die_width cannot be nan"),
        ("wafer = 3", "cannot be 3"),
        ('[lot]\npattern = "("', "pattern cannot be"),
        ("[rows]\nlow = 1.5", "low cannot be 1.5"),
        ('[columns]\nvref = "tset"', "vref cannot be 'tset'"),
    ],
)
def test_a_fault_in_a_layout_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_to_train(save(tmp_path, CLEAN), ReadOptions(layout=save(tmp_path, text, "l.toml")))
