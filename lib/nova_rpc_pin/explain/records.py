"""This module cuts text into records. A record is all that one call of a logger wrote, without its prefixes."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, NamedTuple

from . import apis, structured, wordings

_USUAL_PREFIX = 32  # This has room for a time and a process ID.
LONGEST_PREFIX = 260
LONGEST_RECORD = 2**18  # A longer line or record is read in parts.
_OVERLAP = 4000  # No wording is as long as this.

# This matches colour as a terminal gets it, and as rsyslog, JSON, apache2 and `cat -v` spell it.
_COLOUR = re.compile(r"(?:\x1b|#033|\\u001b|\\x1b|\^\[)\[[0-9;?]{0,20}[A-Za-z]")
_SIGNS_OF_COLOUR = ("\x1b", "#033", "\\u001b", "\\x1b", "^[")

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)
_CLOCK = "[0-9]{2}:[0-9]{2}:[0-9]{2}"
_TIME = re.compile(
    rf"(?:(?P<date>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})[ T]|(?P<month>{_MONTH}) +(?P<day>[0-9]{{1,2}}) |(?<![^ ]))"
    rf"(?P<clock>{_CLOCK})(?:[.,][0-9]{{1,9}})?(?: (?P<year>[0-9]{{4}})\])?"
)
LEVEL = "(?:DEBUG|INFO|AUDIT|WARNING|ERROR|CRITICAL|TRACE)"
# This matches what syslog, the journal, apache2, Juju and grep put before a line.
_CARRIER = re.compile(
    r"(?:[^\s:]+\.log[^\s:]*:(?:[0-9]+:)?)?"
    rf"(?:.{{0,20}}?{_CLOCK}\S* (?:\S+ )?[a-z][-a-z0-9_.@/]*(?:\[(?P<pid>[0-9]+)\])?: ?"
    rf"|\[\w+ \w+ +[0-9]+ {_CLOCK}\S* [0-9]+\](?: \[[^]]*\])+ ?"
    rf"|\S+: (?:\S+ )?{_CLOCK}\S* {LEVEL} (?:unit|juju)\.\S+ ?)?"
)
# This matches the host in syslog's prefix of a line from OpenStack, and nothing in a prefix of any other form.
_SYSLOG_HOST = re.compile(
    rf"(?:(?:{_MONTH}) +[0-9]{{1,2}} |[0-9-]{{10}}T){_CLOCK}\S* ([A-Za-z0-9][A-Za-z0-9.-]{{0,100}}) "
    rf"(?:devstack@|{'|'.join(apis.PROJECTS)})[-\w.]*(?:\[[0-9]+\])?:"
)
# This matches oslo.log's own prefix. Only the first line of a record has a request's context.
_OSLO = re.compile(
    rf"(?:(?P<pid>[0-9]{{1,9}}) )?\b{LEVEL} (?P<logger>[a-z_]\w*(?:\.\w+)*)(?: |$)"
    r"(?:\[instance: [^]]*\] ?|(?=(?P<context>\[(?:-|None|req-))))?"
)
_MAIL_QUOTE = re.compile(r"(?:> ?)+")
# These match the line breaks and quotes of a message that syslog, apache2 or repr() has put on one line.
_SPELLED_BREAK = re.compile(r"#012|\\{1,8}n")
_SPELLED_QUOTE = re.compile(r"""\\{1,8}(?=['"])""")


class Time(NamedTuple):
    """A log line's time, to the second and in the log's own zone. `is_full` is false if it lacks a year or a date."""

    text: str
    is_full: bool


class Source(NamedTuple):
    """What a log line's prefix says about who wrote the line, and when."""

    prefix: str
    time: Time | None
    instant: str | None  # The service's own timestamp, which is the same on every line of a record.
    # The timestamp that a carrier, such as syslog or Juju, has added. It may differ between the lines of a record.
    carried_at: Time | None
    pid: str | None
    logger: str | None
    is_first: bool

    def host(self) -> str | None:
        found = _SYSLOG_HOST.search(self.prefix)
        return found[1] if found else None


class Record(NamedTuple):
    source: Source
    text: str
    # A record that is too long comes in parts that overlap. An error belongs to the part in whose range it begins.
    own: range


def records(blocks: Iterable[str], calendar: structured.Calendar) -> Iterator[Record]:
    source, _ = _parse("")
    messages: list[str] = []
    size = start = 0
    for line in _plain(_lines(blocks), calendar):
        this, message = _parse(line)
        if messages and _begins_record(this, message, source, messages[-1]):
            yield Record(source, "\n".join(messages), range(start, size))
            messages, size, start = [], 0, 0
        if not messages:
            source = this
        messages.append(message)
        size += len(message) + 1
        if size > LONGEST_RECORD:
            text = "\n".join(messages)
            yield Record(source, text, range(start, len(text) - _OVERLAP))
            messages, size, start = [text[-2 * _OVERLAP :]], 2 * _OVERLAP + 1, _OVERLAP
    if messages:
        yield Record(source, "\n".join(messages), range(start, size))


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        *whole, rest = (rest + block).replace("\r\n", "\n").split("\n")
        yield from whole
        if len(rest) > LONGEST_RECORD:
            yield rest
            rest = ""
    if rest:
        yield rest


def _without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if any(sign in text for sign in _SIGNS_OF_COLOUR) else text


def _plain(lines: Iterable[str], calendar: structured.Calendar) -> Iterator[str]:
    for line in lines:
        text = _without_colour(structured.as_text(line, calendar)).replace("\N{NO-BREAK SPACE}", " ")
        quote = _MAIL_QUOTE.match(text)
        text = text[quote.end() :] if quote else text
        if "\\" in text or "#012" in text:
            text = _SPELLED_QUOTE.sub("", _SPELLED_BREAK.sub("\n", text))
        yield from text.replace("\r", "\n").split("\n")


def _parse(line: str) -> tuple[Source, str]:
    """Return the source of a line, and its message."""
    carrier = _CARRIER.match(line, 0, LONGEST_PREFIX)
    assert carrier  # The pattern also matches the empty string.
    oslo = _OSLO.search(line, carrier.end(), LONGEST_PREFIX)
    # The word ERROR may also occur in prose. An error message that comes before it must not be taken for a prefix.
    if oslo and oslo.start() > carrier.end() + _USUAL_PREFIX and wordings.has_clue(line[: oslo.start()]):
        oslo = None
    end = (oslo or carrier).end()
    # Prefer the service's own timestamp to the carrier's, which was added later.
    own = _TIME.search(line, carrier.end(), end)
    outer = _TIME.search(line, 0, carrier.end() if own else max(end, 40))
    carried_at = _time(outer) if outer else None
    source = Source(
        prefix=line[: oslo.start() if oslo else end],
        time=_time(own) if own else carried_at,
        instant=own[0] if own else None,
        carried_at=carried_at,
        pid=(oslo["pid"] if oslo else None) or carrier["pid"],
        logger=oslo["logger"] if oslo else None,
        is_first=bool(oslo and oslo["context"]),
    )
    return source, _without_borders(line[end:].rstrip())


def _without_borders(message: str) -> str:
    """Strip the borders from a row of a table. `nova-status` and `openstack` wrap a long message inside its cell."""
    if not message.lstrip().startswith("| "):
        return message
    cells, _, rest = message.lstrip("| ").rpartition(" |")
    # What follows the last border is a remark, unless the row was cut and this is its last cell.
    return (message if wordings.has_clue(rest) else cells or rest).strip("| ")


def _time(match: re.Match[str]) -> Time:
    date, month, day, clock, year = match.group("date", "month", "day", "clock", "year")
    if year and month:
        date = f"{year}-{_MONTHS.index(month) + 1:02}-{int(day):02}"
    if date:
        return Time(f"{date} {clock}", is_full=True)
    return Time(f"{month} {int(day)} {clock}" if month else clock, is_full=False)


def _begins_record(this: Source, message: str, record: Source, last_message: str) -> bool:
    if this.is_first:
        return True
    # A frame continues a traceback, and so does the error after the last frame.
    if message.startswith("  ") or last_message.startswith("  "):
        return False
    if this.instant:
        return (this.instant, this.pid) != (record.instant, record.pid)
    return this.carried_at not in (None, record.carried_at)
