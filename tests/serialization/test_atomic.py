"""A save replaces a file whole or not at all."""

import errno
import os
import stat
import threading

import pytest
from serialization.support import loads

import lucid

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.mark.parametrize("name", ["a.safetensors", "a.lcd"])
def test_running_out_of_space_leaves_the_previous_file(name, tmp_path):
    resource = pytest.importorskip("resource")
    lucid.save({"step": 1}, tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as caught:
            lucid.save({"w": lucid.zeros(100_000)}, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert os.listdir(tmp_path) == [name]
    assert lucid.load(tmp_path / name) == {"step": 1}


@posix
def test_the_data_is_flushed_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, events = tmp_path / "a", []
    monkeypatch.setattr(os, "fsync", lambda fd: events.append((os.fstat(fd).st_ino, path.exists())))
    lucid.save({}, path)
    assert events == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@posix
def test_permissions_follow_the_umask_or_the_previous_file(tmp_path):
    previous = os.umask(0o027)
    try:
        lucid.save(1, tmp_path / "a")
    finally:
        os.umask(previous)
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o640
    (tmp_path / "a").chmod(0o604)
    lucid.save(2, tmp_path / "a")
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o604


@posix
def test_a_link_is_followed(tmp_path):
    (tmp_path / "latest").symlink_to("real")
    lucid.save(1, tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and lucid.load(tmp_path / "real") == 1


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=lucid.save, args=(1, tmp_path / "pipe"))
    writer.start()
    assert loads((tmp_path / "pipe").read_bytes()) == 1
    writer.join()
    assert (tmp_path / "pipe").is_fifo()


def test_saves_that_race_leave_one_whole_file(tmp_path):
    def save(value):
        for _ in range(5):
            lucid.save(lucid.full((1000,), value), tmp_path / "a")

    threads = [threading.Thread(target=save, args=(value,)) for value in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(lucid.load(tmp_path / "a").tolist())) == 1
    assert os.listdir(tmp_path) == ["a"]


def test_only_abandoned_scratch_is_removed(tmp_path):
    for name in (".lucid-saving-old", ".lucid-saving-busy", "mine"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "partial").touch()
        os.utime(tmp_path / name, (0, 0))
        if "busy" not in name:
            os.utime(tmp_path / name / "partial", (0, 0))
    for name in (".lucid-saving-dead", ".lucid-saving-live"):
        (tmp_path / name).touch()
    os.utime(tmp_path / ".lucid-saving-dead", (0, 0))
    lucid.save(1, tmp_path / "a")
    assert sorted(os.listdir(tmp_path)) == [".lucid-saving-busy", ".lucid-saving-live", "a", "mine"]
