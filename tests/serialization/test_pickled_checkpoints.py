"""Checkpoints that are pickles."""

import collections
import contextlib
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import os
import pickle
import random
import sys
import types
import uuid
import warnings
import zoneinfo
from pathlib import Path

import numpy as np
import pytest
from serialization.support import ROUNDS, assert_same, dumps, loads, mutate_bytes

import lucid


def test_a_legacy_checkpoint_loads():
    state = lucid.load(Path(__file__).with_name("samples") / "legacy_mlp.lcd")
    assert list(state) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert state["0.weight"].tolist() == [[0, 0.25, 0.5], [0.75, 1, 1.25]]


def test_loading_runs_no_code(tmp_path):
    marker = tmp_path / "made"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    path = tmp_path / "model.lcd"
    path.write_bytes(pickle.dumps({"type": "dict", "format_version": 1.1, "content": Payload()}))
    with pytest.raises(Exception, match="mkdir"):
        lucid.load(path)
    assert not marker.exists()


EAST = dt.timezone(dt.timedelta(hours=5, minutes=30), "east")
STANDARD = [
    *(dt.date(2024, 2, 29), dt.time(1, 2, 3, 4, EAST), dt.timedelta(-1, 2, 3), EAST),
    *(dt.datetime(2024, 1, 2, 3, 4, 5, 6), dt.datetime(2024, 1, 2, tzinfo=dt.UTC)),
    *(decimal.Decimal("1.10"), fractions.Fraction(-1, 3), uuid.UUID(int=7), slice(1, None, 2)),
    *(np.datetime64("2020-01-02"), np.array([1, 2], "m8[5ms]"), {dt.date(2020, 1, 2): 0.5}),
]
if "Europe/Paris" in zoneinfo.available_timezones():
    STANDARD.append(dt.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")))

PROJECT = """
class Mode(enum.Enum):
    FAST, PAIR = "fast", (1, 2)

    @classmethod
    def _missing_(cls, value):
        CALLS.append(value)

class Level(enum.IntEnum):
    low = 1
    __reduce_ex__ = enum.pickle_by_enum_name

@dataclasses.dataclass
class Config:
    class Split(enum.Enum):
        TEST = 3
    mode: Mode = Mode.FAST
    inner: object = None

@dataclasses.dataclass(slots=True)
class Slotted:
    depth: int = 2

class Options(dict): pass
class Ordered(collections.OrderedDict): pass
Pair = collections.namedtuple("Pair", "x y")

class Active:
    def __init__(self, *arguments):
        CALLS.append(arguments)

    def __setstate__(self, state):
        CALLS.append(state)
"""


@pytest.fixture
def project(monkeypatch):
    """A module of a user's classes, which notes any call of their code."""
    monkeypatch.setitem(sys.modules, "project", module := types.ModuleType("project"))
    vars(module).update(enum=enum, dataclasses=dataclasses, collections=collections, CALLS=[])
    exec(PROJECT, vars(module))
    yield module
    assert not module.CALLS


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_dates_and_the_like_load_and_save_again(protocol, tmp_path):
    loaded = loads(pickle.dumps(STANDARD, protocol))
    lucid.save({"values": loaded}, tmp_path / "a.lcd")
    for values in (loaded, loads(dumps(loaded)), lucid.load(tmp_path / "a.lcd")["values"]):
        assert_same(values, STANDARD)
        assert repr(values) == repr(STANDARD)


@pytest.mark.parametrize("protocol", [2, 4])
def test_an_enum_that_is_imported_gives_its_member(protocol, project):
    members = [*project.Mode, project.Level.low, project.Config.Split.TEST, {project.Mode.FAST: 1}]
    with warnings.catch_warnings(action="error"):
        assert_same(loads(pickle.dumps(members, protocol)), members)
        assert loads(dumps(members)) == members


@pytest.mark.parametrize("protocol", [2, 4, None])
def test_an_enum_that_is_not_imported_gives_its_value(protocol, project, tmp_path, monkeypatch):
    members = [*project.Mode, project.Config.Split.TEST, {project.Mode.FAST: 1}, project.Level.low]
    data = pickle.dumps(members, protocol) if protocol else dumps(members)
    del sys.modules["project"]
    (tmp_path / "project.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(UserWarning, match="project.Mode as its value") as caught:
        assert loads(data) == ["fast", (1, 2), 3, {"fast": 1}, "low" if protocol else 1]
    assert len(caught) == 1 and "project" not in sys.modules


def test_a_member_that_an_enum_has_lost_gives_its_value(project):
    with pytest.warns(UserWarning, match="project.Mode as its value"):
        assert loads(pickle.dumps(project.Mode.FAST).replace(b"fast", b"slow")) == "slow"


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("is_imported", [True, False])
def test_objects_of_options_give_their_data(is_imported, protocol, project):
    config = project.Config(None, project.Slotted())
    others = [project.Options(a=1), project.Ordered(b=2), project.Pair(1, np.ones(1))]
    data = pickle.dumps([config, config, *others], protocol)
    if not is_imported:
        del sys.modules["project"]
    with pytest.warns(UserWarning, match="Config as a SimpleNamespace.*Pair as a tuple"):
        first, second, *rest = loads(data)
    assert first is second and (first.mode, first.inner.depth) == (None, 2)
    assert_same(rest, [{"a": 1}, {"b": 2}, (1, np.ones(1))])


@pytest.mark.parametrize(
    "program, name",
    [
        (b"cproject\nActive\nVa\n\x85R", "project.Active"),
        (b"cproject\nActive\n)R", "project.Active"),
        (b"cproject\nActive\n)\x81}b", "project.Active"),
        (b"cproject\nConfig\n", "project.Config"),
        (b"cproject\nConfig\n)\x81}V_modules\n}sb", "project.Config"),
        (b"cabsent\nrun\nVa\n\x85R", "absent.run"),
        (b"cmailbox\nMaildir\nVa\n\x85R", "mailbox.Maildir"),
        (b"cbuiltins\ngetattr\ncproject\nMode\nV_missing_\n\x86R", "Mode._missing_"),
        (b"cbuiltins\ngetattr\nVa\nVupper\n\x86R", "getattr"),
    ],
)
def test_what_needs_its_code_is_refused_by_name(program, name, project):
    with pytest.raises(lucid.LoadError, match=f"{name}.*never runs code"):
        loads(b"\x80\x02" + program + b".")


def test_an_lcd_file_is_not_written_with_what_would_change(project, tmp_path):
    with pytest.raises(TypeError, match=r"project\.Config"):
        lucid.save({"config": project.Config()}, tmp_path / "a.lcd")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("protocol", [2, 4])
def test_damaged_values_load_or_are_refused(protocol, project):
    values = [
        STANDARD,
        project.Config(),
        project.Pair(1, 2),
        {project.Level.low: project.Options()},
    ]
    data, rng = pickle.dumps(values, protocol), random.Random(0)
    for _ in range(ROUNDS):
        with contextlib.suppress(lucid.LoadError):
            loads(mutate_bytes(data, rng))
