"""Resolves a CSV export's time zone column, or the zone in a column's name, to UTC offsets."""

import functools
import re
import zoneinfo
from datetime import datetime
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

UTC_OFFSET_KEY = "utc_offset"
"""The JSON key from which the parser takes the offset of a time that has none."""

UTC_COLUMN = re.compile(r"(.*(?:time|date).*?)[ _]+[(\[]?(?:utc|gmt)[)\]]?", re.IGNORECASE)
"""Matches a name such as `Time (UTC)`. Group 1 is the name without the zone."""

_ZONE_COLUMN = re.compile(r"(?:.*[ _.-])?(?:tz|time.?zone)(?:.?offset)?|(?:utc|gmt).?offset", re.I)
_VISITOR_COLUMN = re.compile(r"geo|location|client|source|user|visitor|browser|device", re.I)
_AMBIGUOUS_COLUMNS = ("zone", "offset")  # also a cloud's zone, or an offset in a file
_TIME_COLUMN = re.compile(r"time|date|^ts$", re.IGNORECASE)
_LOCAL_MINUTE = r"(?P<minute>(?:\d{4}[-/]\d\d[-/]\d\d|\d\d/\w{3}/\d{4})[T: ]\d\d:\d\d)"
# A spreadsheet converts +0200 to 200.
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-]?)(\d\d?)(?::?(\d\d))?(?::00)?\]?")
_MAX_OFFSET_HOURS = 14
# The abbreviations that have one meaning. CST, IST and BST have several.
_HOURS_BY_ABBREVIATION = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "KST": 9},
}


def compute_utc_offsets(columns: dict[str, Any]) -> Any:
    """Return each row's offset as `+HHMM`, or None if no name in `columns` is that of a zone.

    `columns` holds Arrow strings. A zone that does not determine the offset is returned unchanged,
    so the parser rejects its row unless the time has an offset of its own. A visitor's zone, such
    as `geoip.timezone`, is not that of the logged time.
    """
    names = [name for name in columns if not _VISITOR_COLUMN.search(name)]
    zone_name = next(filter(_ZONE_COLUMN.fullmatch, names), None) or next(
        (name for name in names if name.lower() in _AMBIGUOUS_COLUMNS), None
    )
    if not zone_name:
        return None
    zones = columns[zone_name]
    time_names = [name for name in columns if _TIME_COLUMN.search(name) and name != zone_name]
    if time_names and pc.any(pc.match_substring(zones, "/")).as_py():
        time_names.sort(key=lambda name: name.lower() != "date")
        times = pc.binary_join_element_wise(*(columns[name] for name in time_names), " ")
        minutes = pc.struct_field(pc.extract_regex(times, _LOCAL_MINUTE), "minute")
        zones = pc.binary_join_element_wise(zones, pc.fill_null(minutes, ""), "\0")
    encoded = pc.dictionary_encode(zones)
    is_certain = zone_name.lower() not in _AMBIGUOUS_COLUMNS
    offsets = []
    for zone, _, minute in (value.partition("\0") for value in encoded.dictionary.to_pylist()):
        if is_certain:
            offsets.append(_resolve_offset(zone, minute) or zone)
        else:
            is_number = zone.isdecimal() and (zone_name.lower() == "offset" or 0 < int(zone) < 100)
            is_other_value = is_number or zone.upper() == "WEST"  # a zone's number, or a region
            offsets.append("" if is_other_value else _resolve_offset(zone, minute) or "")
    return pa.array(offsets, pa.string()).take(encoded.indices)


def _resolve_offset(zone: str, local_minute: str) -> str | None:
    """Return the offset of `zone` at `local_minute`, or None if it is unknown or ambiguous."""
    if zone.upper() in _HOURS_BY_ABBREVIATION:
        return f"{_HOURS_BY_ABBREVIATION[zone.upper()]:+03}00"
    if match := _OFFSET.fullmatch(zone):
        sign, hours, minutes = match.groups("00")
        is_valid = int(hours) <= _MAX_OFFSET_HOURS and minutes in ("00", "30", "45")
        return f"{sign or '+'}{hours:0>2}{minutes}" if is_valid else None
    if zone not in _list_zone_names():
        return None
    try:
        if local_minute[2:3] == "/":
            time = datetime.strptime(local_minute[:11] + local_minute[12:], "%d/%b/%Y%H:%M")
        else:
            time = datetime.fromisoformat(local_minute.replace("/", "-"))
    except ValueError:
        return None
    time = time.replace(tzinfo=zoneinfo.ZoneInfo(zone))
    return f"{time:%z}" if time.utcoffset() == time.replace(fold=1).utcoffset() else None


_list_zone_names = functools.cache(zoneinfo.available_timezones)
