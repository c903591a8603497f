import io
from dataclasses import replace

import g85
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipqa.core.chips import Chips
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, Geometry, Identity
from chipqa.core.verdicts import Verdicts
from chipqa.store.map_folder import write_maps
from chipqa.wafer.maps import map_name
from chipqa.wafer.product import Product
from chipqa.wafer.screening import Runs
from chipqa.wafer.units import judge
from tests.wafer.wafers import at, failed, judged, screened, trained, wafers, with_fields


def sinf(content):
    lines = [line.split(":", 1) for line in content.decode().splitlines()]
    rows = np.array([text.split() for key, text in lines if key == "RowData"])
    return {key: text for key, text in lines if key != "RowData"}, rows


def drawn(chips, model=None):
    """In the frame of its own dies, as by a model that has learnt no places."""
    artifact = (model or trained()).artifact
    runs = Runs.of(artifact.model, artifact.wafer_step, chips)
    (wafer,) = judge(Product("ldo", {}), [runs]).units
    return wafer.map()


def corner(geometry):
    """Five dies, of which the one at (5, 1) fails."""
    chips = wafers(radius=1, failing=0, geometry=geometry).take(slice(5))
    places = {"x": Coded.of([3, 4, 5, 3, 4]), "y": Coded.of([1, 1, 1, 2, 2])}
    return failed(replace(chips, identity=chips.identity.with_fields(**places)), [2])


@pytest.mark.parametrize(
    ("axes", "picture"),
    [
        (("right", "down"), "01 01 A4/01 01 __"),
        (("right", "up"), "01 01 __/01 01 A4"),
        (("left", "down"), "A4 01 01/__ 01 01"),
        (("left", "up"), "__ 01 01/A4 01 01"),
    ],
)
def test_a_map_is_never_mirrored(axes, picture):
    wafer = drawn(corner(Geometry(*axes, "down")))
    assert "/".join(map(" ".join, sinf(wafer.content("sinf"))[1])) == picture
    (read,) = g85.read(io.BytesIO(wafer.content("g85")))
    texts = {1: "01", 4: "A4", 255: "__"}
    assert "/".join(" ".join(map(texts.get, row)) for row in read.devices[0].map) == picture


@pytest.mark.parametrize(
    ("flat", "fnloc", "orientation"),
    [("up", "0", 180), ("right", "90", 270), ("down", "180", 0), ("left", "270", 90)],
)
def test_headers(flat, fnloc, orientation):
    wafer = drawn(corner(Geometry("right", "down", flat, 2.5, 1.25)))
    assert sinf(wafer.content("sinf"))[0] == {
        **{"DEVICE": "ldo", "LOT": "A", "WAFER": "1", "FNLOC": fnloc, "ROWCT": "2", "COLCT": "3"},
        **{
            "BCEQU": "01",
            "REFPX": "0",
            "REFPY": "0",
            "DUTMS": "mm",
            "XDIES": "2.5",
            "YDIES": "1.25",
        },
    }
    (read,) = g85.read(io.BytesIO(wafer.content("g85")))
    (device,) = read.devices
    assert (read.SubstrateId, device.LotId, device.ProductId) == ("1", "A", "ldo")
    assert (device.Orientation, device.OriginLocation) == (orientation, 2)
    assert (device.DeviceSizeX, device.DeviceSizeY) == (2500, 1250)
    assert device.bin_pass == {1: True, 4: False}


BINS = st.sampled_from(
    [None, "0", "1", "2", "10", "11", "164", "230", "231", "255", "9999", "open"]
)


@given(st.lists(st.tuples(BINS, st.booleans()), min_size=1, max_size=12))
def test_a_map_picks_just_the_accepted_dies_whatever_the_testers_bins(kinds):
    chips = wafers(radius=4, failing=0)
    bins, bad = zip(*(kinds * len(chips))[: len(chips)], strict=True)
    chips.scores[::7, 2] *= 100
    chips.scores[3::11, 0] = 2e4
    verdicts = Verdicts(~np.array(bad), np.array(bad), "result", "pass")
    chips = replace(chips, bins=Coded.of(bins), label=verdicts, tester=verdicts)
    screening = screened(chips)
    wafer, accepted = drawn(chips, trained(screen=0.005)), screening.decisions.accepted
    places = tuple(chips.identity[axis].numbers().astype(int) + 4 for axis in "yx")

    header, rows = sinf(wafer.content("sinf"))
    codes = np.array([int(code, 16) for code in rows[places]])
    assert (codes <= 0x0A).tolist() == accepted.tolist()
    assert np.isin(rows[places], header["BCEQU"].split()).tolist() == accepted.tolist()
    assert codes.max() <= 0xF0
    assert (rows != "__").sum() == len(chips)
    device = g85.read(io.BytesIO(wafer.content("g85")))[0].devices[0]
    numbers = np.array(device.map)[places]
    assert [device.bin_pass[code] for code in numbers] == accepted.tolist()
    for each in (codes, numbers, np.array(screening.bins.tolist())):
        rules = set(zip(each[~accepted], screening.rules.take(~accepted).tolist(), strict=True))
        assert len(rules) == len(set(each[~accepted]))  # no rule shares its bin


def test_a_die_that_fails_at_any_step_is_rejected():
    hot = with_fields(wafers(radius=2, failing=0), datalog=lambda d: replace(d, step="hot"))
    cold = wafers(radius=2, failing=0)
    steps = failed(hot, [at(hot, 0, 0)]), failed(cold, [at(cold, 1, 0)], "5")
    both = Chips.of(
        hot.tests,
        np.vstack([each.scores for each in steps]),
        identity=Identity.joined([each.identity for each in steps]),
        tester=Verdicts.joined([each.tester for each in steps]),
        bins=Coded.joined([each.bins for each in steps]),
    )
    assert " ".join(sinf(drawn(both).content("sinf"))[1][2]) == "01 01 A4 A5 01"


def test_dies_from_requests_take_the_geometry_of_training():
    chips = corner(Geometry("right", "down", "down"))
    assert drawn(with_fields(chips, datalog=None)).content("g85") == drawn(chips).content("g85")


@pytest.mark.parametrize("geometry", [Geometry(), Geometry("right", "up"), Geometry(flat="up")])
def test_no_map_without_the_axes_and_the_flat(geometry, tmp_path):
    with pytest.raises(InputError, match="mirrored"):
        write_maps([judged(wafers(geometry=geometry))], tmp_path / "maps", "sinf")
    assert not (tmp_path / "maps").exists()


@given(st.text(min_size=1), st.text(min_size=1), st.text(min_size=1), st.text(min_size=1))
def test_file_names_are_safe_and_distinct(lot, wafer, other_lot, other_wafer):
    name = map_name(lot, wafer) + ".sinf"
    assert name.isascii() and len(name) < 150  # noqa: PT018
    assert not set(name.removesuffix(".sinf")) & set('/\\:*?"<>|. \n\0')
    is_same = name.lower() == map_name(other_lot, other_wafer).lower() + ".sinf"
    assert is_same == ((lot, wafer) == (other_lot, other_wafer))


def test_names_that_could_be_mistaken():
    pairs = [("A_1", "2"), ("A", "1_2"), ("A/1", "2"), ("a_1", "2"), ("A", "B"), ("a", "b")]
    assert len({map_name(*pair).lower() for pair in pairs}) == len(pairs)
    assert map_name("L-7", "3") == "L-7_3"


def test_a_lots_name_stays_text():
    lot = '"/><Row>&\x00RowData:01'
    wafer = drawn(wafers((lot,), radius=2))
    assert g85.read(io.BytesIO(wafer.content("g85")))[0].devices[0].LotId.startswith('"/><Row>&')
    assert sinf(replace(wafer, lot="A\nRowData:01").content("sinf"))[1].shape == (5, 5)


def test_a_hold_withdraws_a_map_and_no_format_goes_stale(tmp_path):
    chips = wafers(count=2)
    write_maps([judged(chips)], tmp_path, "g85")
    first = (tmp_path / "A_2.xml").read_bytes()
    held = [judged(failed(chips, [*range(100), len(chips) - 1]))]
    assert write_maps(held, tmp_path, "sinf") == [tmp_path / "A_2.sinf"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["A_2.sinf", "A_2.xml"]
    assert (tmp_path / "A_2.xml").read_bytes() != first
    assert len(write_maps(held, tmp_path, "sinf", force=True)) == 2
