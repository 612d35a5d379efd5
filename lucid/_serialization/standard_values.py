"""Dates and other values of the standard library, as plain parts and back."""

from __future__ import annotations

import datetime as dt
import decimal
import fractions
import functools
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

from lucid._serialization.source import LoadError, brief, checked


def _of(build: Callable[..., Any], *kinds: type) -> Callable[..., Any]:
    return lambda *parts: build(*(checked(part, *kinds) for part in parts))


def _zone(key: Any) -> zoneinfo.ZoneInfo:
    if checked(key, str) not in _zones():
        raise LoadError(f"it holds the time zone {brief(key)}, which this machine lacks")
    return zoneinfo.ZoneInfo(key)


def _fraction(numerator: Any, denominator: Any) -> fractions.Fraction:
    if max(checked(part, int).bit_length() for part in (numerator, denominator)) > 2**14:
        raise ValueError("a fraction has more than 16384 bits")  # reducing it would take long
    return fractions.Fraction(numerator, denominator)


def _clock(kind: Any, text: Any, zone: Any, fold: Any) -> Any:
    return kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _clock_parts(value: Any) -> tuple[Any, ...]:
    return value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold


_zones = functools.cache(zoneinfo.available_timezones)


class Standard(NamedTuple):
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


#: A type's name and its parts belong to the file format.
STANDARD: dict[type, Standard] = {
    dt.date: Standard(lambda day: (day.isoformat(),), dt.date.fromisoformat),
    dt.time: Standard(_clock_parts, functools.partial(_clock, dt.time)),
    dt.datetime: Standard(_clock_parts, functools.partial(_clock, dt.datetime)),
    dt.timedelta: Standard(lambda t: (t.days, t.seconds, t.microseconds), _of(dt.timedelta, int)),
    dt.timezone: Standard(lambda zone: zone.__getinitargs__(), dt.timezone),
    zoneinfo.ZoneInfo: Standard(lambda zone: (checked(zone.key, str),), _zone),
    decimal.Decimal: Standard(lambda number: (str(number),), _of(decimal.Decimal, str)),
    fractions.Fraction: Standard(lambda number: number.as_integer_ratio(), _fraction),
    uuid.UUID: Standard(lambda value: (value.hex,), _of(uuid.UUID, str)),
    slice: Standard(lambda s: (s.start, s.stop, s.step), _of(slice, int, type(None))),
}
