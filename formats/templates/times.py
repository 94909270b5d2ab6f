"""Go's times, whose layouts are written as the moment 01/02 03:04:05PM '06 -0700."""

import re
from datetime import UTC, datetime

from .values import Int64, Struct

RFC_3339 = "2006-01-02T15:04:05Z07:00"

_DIRECTIVES = {
    "January": "%B",
    "Jan": "%b",
    "Monday": "%A",
    "Mon": "%a",
    "MST": "%Z",
    "2006": "%Y",
    "_2006": "_%Y",
    "002": "%j",
    "__2": "%_j",
    "_2": "%e",
    "01": "%m",
    "02": "%d",
    "03": "%I",
    "04": "%M",
    "05": "%S",
    "06": "%y",
    "15": "%H",
    "1": "%-m",
    "2": "%-d",
    "3": "%-I",
    "4": "%-M",
    "5": "%-S",
    "PM": "%p",
    "pm": "%P",
}
_PART = re.compile(
    r"(?P<fraction>[.,](?:0{1,9}|9{1,9})(?![0-9]))|(?P<zone>[-Z]07(?::00:00|0000|:00|00)?)|"
    + "|".join(f"{part}(?![a-z])" if part in ("Jan", "Mon") else part for part in _DIRECTIVES)
)


def formatted(nanoseconds: int, layout: str, is_local: bool) -> str:
    moment = datetime.fromtimestamp(nanoseconds // 10**9, UTC)
    moment = moment.astimezone() if is_local else moment

    def filled(part: re.Match[str]) -> str:
        text = part[0]
        if part["fraction"]:
            digits = text[0] + f"{nanoseconds % 10**9:09}"[: len(text) - 1]
            return digits.rstrip("0").rstrip(".,") if text[1] == "9" else digits
        if part["zone"]:
            offset = moment.strftime("%z").ljust(7, "0")
            offset = f"{offset[:3]}:{offset[3:5]}:{offset[5:]}" if ":" in text else offset
            return "Z" if text[0] == "Z" and not moment.utcoffset() else offset[: len(text)]
        return moment.strftime(_DIRECTIVES[text])

    return _PART.sub(filled, layout)


class TimeValue(Struct):
    def __init__(self, nanoseconds: int, is_local: bool = True) -> None:
        self.nanoseconds = nanoseconds
        text = formatted(nanoseconds, "2006-01-02 15:04:05.999999999 -0700 MST", is_local)
        methods = {
            "Format": (lambda layout: formatted(nanoseconds, layout, is_local), str),
            "String": (lambda: text,),
            "UTC": (lambda: TimeValue(nanoseconds, is_local=False),),
            "Unix": (lambda: Int64(nanoseconds // 10**9),),
            "UnixMilli": (lambda: Int64(nanoseconds // 10**6),),
            "UnixNano": (lambda: Int64(nanoseconds),),
        }
        as_data = formatted(nanoseconds, "2006-01-02T15:04:05.999999999Z07:00", is_local)
        super().__init__("time.Time", {}, methods, text, as_data)
