"""Saving as on Windows, where a file that is open cannot be replaced. The refusals are mocked."""

import errno
import os
import time

import pytest

import lucid
from lucid._serialization import atomic


@pytest.fixture
def hold(monkeypatch):
    """Return a function that makes the next replacements fail, and gives the waits after them."""
    replace, waits = os.replace, []
    monkeypatch.setattr(time, "sleep", waits.append)

    def hold(times, code=errno.EACCES):
        def refuse(source, target):
            if len(waits) < times:
                raise OSError(code, "Access is denied")
            replace(source, target)

        monkeypatch.setattr(os, "replace", refuse)
        return waits

    return hold


@pytest.mark.parametrize("name", ["a.safetensors", "a.lcd"])
def test_a_save_waits_for_a_reader(name, hold, tmp_path):
    lucid.save({"step": 1}, tmp_path / name)
    waits = hold(3)
    lucid.save({"step": 2}, tmp_path / name)
    assert len(waits) == 3 and os.listdir(tmp_path) == [name]
    assert lucid.load(tmp_path / name) == {"step": 2}


@pytest.mark.parametrize("code, seconds", [(errno.EACCES, 5), (errno.EBUSY, 5), (errno.EIO, 0)])
def test_a_save_that_gives_up_keeps_both_files(code, seconds, hold, tmp_path, monkeypatch):
    lucid.save(1, tmp_path / "a.pt")
    waits = hold(1000, code)
    with pytest.raises(OSError, match="new data is in") as caught:
        lucid.save(2, tmp_path / "a.pt")
    assert caught.value.errno == code and sum(waits) == pytest.approx(seconds)
    hold(0)
    monkeypatch.setattr(atomic, "_ABANDONED_AFTER_SECONDS", -1)
    lucid.save(3, tmp_path / "b.pt")
    (kept,) = tmp_path.glob("a.unsaved-*.pt")
    assert kept.name in str(caught.value)
    assert (lucid.load(tmp_path / "a.pt"), lucid.load(kept)) == (1, 2)


def test_new_data_that_is_itself_held_is_left_where_it_is(hold, tmp_path, monkeypatch):
    hold(1000)
    monkeypatch.setattr(os, "rename", os.replace)
    with pytest.raises(PermissionError, match="Rename that") as caught:
        lucid.save(2, tmp_path / "a.pt")
    (kept,) = tmp_path.iterdir()
    assert kept.name in str(caught.value) and lucid.load(kept) == 2


def test_the_new_file_is_made_in_the_folder_whose_permissions_it_inherits(tmp_path):
    with atomic.replacing(tmp_path / "a"):
        (scratch,) = tmp_path.iterdir()
        (tmp_path / "plain").touch()
        assert scratch.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "There is not enough space on the disk")

    lucid.save(1, tmp_path / "a")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="not enough space") as caught:
        lucid.save(2, tmp_path / "a")
    assert caught.value.errno == errno.ENOSPC and os.listdir(tmp_path) == ["a"]
    assert lucid.load(tmp_path / "a") == 1
