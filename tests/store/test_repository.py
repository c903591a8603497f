import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from chipqa.core.errors import InputError
from chipqa.store.artifact import Source
from chipqa.store.repository import Repository
from tests.artifacts import artifact_of, disc_model, publish


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path, "default")


def test_the_version_follows_the_model_and_not_the_files_name():
    artifact = artifact_of(disc_model())
    renamed = artifact.training.model_copy(update={"sources": [Source(name="b.csv", sha256="")]})
    assert artifact.model_copy(update={"training": renamed}).version == artifact.version
    assert artifact_of(disc_model(threshold=0.6)).version != artifact.version


def test_saving_again_leaves_a_whole_file_alone_and_mends_a_corrupt_one(repository):
    artifact = artifact_of(disc_model())
    path = repository.save(artifact)
    inode = path.stat().st_ino
    assert repository.save(artifact).stat().st_ino == inode
    path.write_bytes(b"")
    repository.save(artifact)
    assert repository.load(artifact.version).theta == artifact.theta


def test_only_a_first_version_goes_live_unasked(repository, tmp_path):
    first, second = (publish(tmp_path, disc_model(n), live=False) for n in (1, 2))
    assert repository.promote(first, only_if_first=True)
    assert not repository.promote(second, only_if_first=True)
    assert repository.live_version() == first


def test_rollbacks_walk_back_through_the_promotions(repository, tmp_path):
    a, b, _ = (publish(tmp_path, disc_model(n)) for n in (1, 2, 3))
    assert repository.rollback() == b
    publish(tmp_path, disc_model(4))
    assert [repository.rollback(), repository.rollback()] == [b, a]
    with pytest.raises(InputError, match="no earlier version"):
        repository.rollback()
    assert repository.live_version() == a


def test_promotions_at_once_are_all_recorded_in_order(repository, tmp_path):
    versions = [publish(tmp_path, disc_model(n), live=False) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(repository.promote, versions))
    record = repository.promotions()
    assert sorted(entry.version for entry in record) == sorted(versions)
    assert all(a.version == b.previous and a.time <= b.time for a, b in pairwise(record))
    assert repository.live_version() == record[-1].version


def test_a_corrupt_or_misnamed_file_cannot_be_promoted(repository, tmp_path):
    live, other = publish(tmp_path, disc_model(1)), publish(tmp_path, disc_model(2), live=False)
    repository.path(other).write_bytes(repository.path(live).read_bytes())
    with pytest.raises(InputError, match=f"holds version {live}"):
        repository.promote(other)
    assert repository.live_version() == live


@pytest.mark.parametrize("name", ["", "..", "a/b", ".hidden", "x" * 65, "a\n"])
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a model"):
        Repository(tmp_path, name)


KILLED_AT_EACH_SYNC = """
import os, sys, pathlib
from tests.artifacts import disc_model, publish
for step in range(6):
    publish(folder := pathlib.Path(sys.argv[1], str(step)), disc_model(1))
    if not os.fork():
        syncs = iter(range(step))
        os.fsync = lambda _: next(syncs, None) is None and os.kill(os.getpid(), 9)
        publish(folder, disc_model(2))
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -9
"""


def test_a_writer_killed_at_any_step_leaves_only_whole_files(tmp_path, pytestconfig):
    command = [sys.executable, "-c", KILLED_AT_EACH_SYNC, tmp_path]
    subprocess.run(command, cwd=pytestconfig.rootpath, check=True)
    for step in range(6):
        repository = Repository(folder := tmp_path / str(step), "default")
        assert repository.load().theta[0] == (2 if step == 5 else 1)
        assert repository.live_version() in [entry.version for entry in repository.promotions()]
        assert all(repository.load(version) for version in repository.versions())
        assert publish(folder, disc_model(2)) == repository.live_version()
        assert repository.load(repository.rollback()).theta[0] == 1
        assert not list(folder.rglob("*.partial*"))
