import os
import pickle
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.special import expit

import chipqa
from chipqa.store import codec
from chipqa.store.codec import ArtifactError
from chipqa.store.repository import Repository
from tests.artifacts import artifact_of, decide_one, disc_model
from tests.wafer.probing import PLACES, probe

ARTIFACT = artifact_of(disc_model())
RAW = codec.encode(ARTIFACT)


def test_joblib_reads_plain_values_and_chipqa_reads_the_same_artifact(tmp_path):
    (tmp_path / "m.joblib").write_bytes(RAW)
    content = joblib.load(tmp_path / "m.joblib")
    assert (content["format"], content["theta"]) == (4, [2, 0, 0, -4, 0, -4])
    assert content["feature_map"]["tests"] == ["test1", "test2"]
    assert codec.read(tmp_path / "m.joblib").model_dump() == ARTIFACT.model_dump()


@pytest.mark.slow
def test_every_flipped_bit_is_refused():
    for byte in range(len(RAW)):
        for bit in range(8):
            flipped = bytearray(RAW)
            flipped[byte] ^= 1 << bit
            with pytest.raises(ArtifactError):
                codec.decode(bytes(flipped))


def test_every_truncation_is_refused():
    for size in range(len(RAW)):
        with pytest.raises(ArtifactError, match="corrupt"):
            codec.decode(RAW[:size])


def test_a_pickle_that_would_run_code_is_refused_unrun(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ArtifactError, match="more than plain data"):
        codec.decode(pickle.dumps({"format": 1, "theta": MakesAFolder()}, 4))
    assert not (tmp_path / "ran").exists()


SHARED = [0.0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"format": 5}, "newer format 5"),
        ({"format": 1}, "checksum"),
        ({"weights": [1.0]}, "not a chipqa model"),
        ([1, 2], "not a chipqa model"),
        ({"format": 1, "theta": np.ones(3)}, "more than plain data"),
        ({"format": 1, "theta": [SHARED, SHARED]}, "expands"),
        ({"format": 1, "theta": ["x" * 2**20] * 200}, "expands"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    joblib.dump(content, tmp_path / "other.joblib", protocol=4)
    with pytest.raises(ArtifactError, match=rf"other\.joblib.*{cause}"):
        codec.read(tmp_path / "other.joblib")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.joblib").open("wb") as file:
        file.truncate(codec.MAX_BYTES + 1)
    with pytest.raises(ArtifactError, match="limit of 128 MiB"):
        codec.read(tmp_path / "huge.joblib")


@pytest.mark.parametrize(
    "change",
    [{"theta": [1.0]}, {"theta": [np.nan] * 6}, {"threshold": 0.0}, {"covariance": np.eye(0)}],
)
def test_a_whole_file_of_a_senseless_model_is_refused(change):
    with pytest.raises(ArtifactError, match="not a valid model"):
        codec.decode(codec.encode(ARTIFACT.model_copy(update=change)))


def holds_all_of(opened, stored):
    """A later format may add fields, but changes and drops none."""
    if isinstance(stored, dict):
        return all(holds_all_of(opened[key], own) for key, own in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds_all_of, opened, stored))
    return (type(opened), opened) == (type(stored), stored)


def test_format_1_still_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "default")
    repository = Repository(tmp_path, "default")
    artifact = repository.load()
    stored = joblib.load(repository.path(artifact.version))
    del stored["checksum"]
    assert holds_all_of(artifact.model_dump(), stored | {"format": 4})
    assert [promotion.version for promotion in repository.promotions()] == [artifact.version]
    features = stored["feature_map"]
    a, b = (np.array([1.2, 320.0]) - features["centres"]) / features["scales"]
    expected = expit(np.dot(stored["theta"], [1, a, b, a * a, a * b, b * b]))
    assert decide_one(artifact.model, [1.2, 320.0]) == (0, pytest.approx(expected), -1)


def test_format_2_still_opens_and_decides_as_it_did():
    """A spline model of simulated chips, with a limit on `gain`."""
    repository = Repository(Path(__file__).parent, "format_2")
    artifact = repository.load()
    stored = joblib.load(repository.path(artifact.version))
    del stored["checksum"]
    migrated = stored | {"format": 4, "migrated_from": "52d9854ef6fb"}
    assert holds_all_of(artifact.model_dump(), migrated)
    chips = np.array([[0.2, 1, 1], [6, -1, 0], [1, 2.1, 0], [1, 0, 2.5], [1, 50, 0]])
    reasons, probabilities, failed_tests = artifact.model.decide(chips)
    assert (reasons.tolist(), failed_tests.tolist()) == ([0, 0, 1, 5, 3], [-1, -1, -1, 2, 1])
    assert probabilities[:3] == pytest.approx([0.7026375840, 0.7335534479, 0.1755266858])


def test_format_3_still_opens_and_screens_as_it_did():
    """A plane and a wafer step with every rule, on a simulated wafer with a die for each."""
    folder = Path(__file__).parent
    model = chipqa.load(folder, "format_3")
    stored = joblib.load(folder / "format_3" / f"{model.version}.joblib")
    del stored["checksum"]
    migrated = stored | {"format": 4, "migrated_from": "cf6c3cd1576e"}
    assert holds_all_of(model.artifact.model_dump(), migrated)

    screened = model.screening(folder / "format_3" / "wafer.csv")
    dies = {(die["x"], die["y"]): die for die in screened.table.to_pylist()}
    rejects = {
        place: (die["reason"], die["rule"], die["failed_test"])
        for place, die in dies.items()
        if die["decision"] == "reject"
    }
    failed = {(x, y): ("out_of_spec", None, "vref") for x in (3, 4, 5) for y in (9, 10, 11)}
    assert rejects == failed | {
        (7, 2): ("out_of_range", None, "idd"),
        (12, 5): ("out_of_range", None, "gain"),
        (7, 7): ("tester_fail", None, None),
        (10, 7): ("outlier", "dpat", "idd"),
        (2, 5): ("outlier", "nnr", "vref"),
        (8, 13): ("outlier", "nnr", "gain"),
        (5, 6): ("outlier", "multivariate", None),
        (4, 10): ("bad_neighbourhood", "gdbn", None),
        (11, 9): ("below_threshold", "regression", None),
        (9, 11): ("below_threshold", "regression", None),
    }
    probabilities = [dies[place]["probability"] for place in ((6, 0), (11, 9), (9, 11))]
    assert probabilities == pytest.approx([0.92441943, 0.10377877, 0.00699210], rel=1e-4)
    assert [hold.cause for hold in screened.holds] == ["screen_loss"]


def test_format_4_opens_with_its_product_step_and_places(tmp_path):
    """Trained on `past` of the tests' prober, with `step="warm"` and `dpat=8`."""
    folder = Path(__file__).parent
    model = chipqa.load(folder, "format_4")
    stored = joblib.load(folder / "format_4" / f"{model.version}.joblib")
    del stored["checksum"]
    assert model.artifact.model_dump() == stored
    alone = chipqa.TrainedModel(model.artifact)
    (hold,) = alone.screening(probe(tmp_path / "a.stdf", PLACES[7:])).holds
    assert (hold.cause, hold.step, hold.count, hold.of) == ("incomplete", "warm", 7, 97)
