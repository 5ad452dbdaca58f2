"""A log gives the same finding however it was carried, pasted or stored."""

import gzip
import json
import os
import pty
import random
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from nova_rpc_pin.cli.explain.excerpts import CONTEXT
from nova_rpc_pin.cli.explain.streams import BLOCK
from nova_rpc_pin.explain.records import LONGEST_RECORD

LOGS = Path(__file__).parents[1] / "fixtures/logs"
SAMPLES = {
    "refused-receiver.log": "rpc-too-new",
    "refused-sender.log": "rpc-too-new",
    "second-queue.log": "rpc-too-new",
    "compute-ahead.log": "object-too-new",
    "bad-pin.log": "bad-pin",
}
RECEIVER = (LOGS / "refused-receiver.log").read_text()
ERROR = "Endpoint does not support RPC version 5.11. Attempted method: stop_instance"
NOISE = "2026-03-02 10:00:00.000 7 INFO nova.compute.manager [-] Nothing happened\n"
PREFIX = re.compile(r"^(\S+ \S+) (\d+) ([A-Z]+) (\S+) ?", re.MULTILINE)


def each_line(form):
    return lambda log: "".join(f"{form(number, line)}\n" for number, line in enumerate(log.splitlines()))


def untimed(line):
    """As oslo.log writes it for syslog or the journal."""
    return PREFIX.sub(r"\3 \4 ", line)


def coloured(line, escape="\x1b"):
    return PREFIX.sub(lambda m: f"{m[1]} {escape}[01;31m{m[3]} {m[4]} {escape}[01;35m{escape}[00m", line)


def journal_json(message):
    entry = {"__REALTIME_TIMESTAMP": "1772445600000000", "SYSLOG_IDENTIFIER": "nova-compute", "_PID": "7"}
    return json.dumps({**entry, "MESSAGE": message}) + "\n"


def oslo_json(log):
    time, pid, level, logger = PREFIX.match(log).groups()
    message, *traceback = PREFIX.sub("", log).splitlines()
    entry = {"message": message.partition("] ")[2], "asctime": time, "name": logger, "levelname": level}
    return json.dumps({**entry, "process": int(pid), "traceback": "\n".join(traceback)}) + "\n"


def mailed(log):
    return "".join(f"> {piece}\n" for line in log.splitlines() for piece in textwrap.wrap(line, 72))


FORMS = {
    "without prefixes": lambda log: PREFIX.sub("", log),
    "with a prefix on the first line only": lambda log: log[:30] + PREFIX.sub("", log[30:]),
    "without indentation": lambda log: re.sub(" +", " ", log),
    "on one line": lambda log: " ".join(PREFIX.sub("", log).split()),
    "CRLF and a BOM": lambda log: "\ufeff" + log.replace("\n", "\r\n"),
    "copied from a web page": lambda log: log.replace(" ", "\N{NO-BREAK SPACE}"),
    "quoted in a mail": mailed,
    "in a table": lambda log: "".join(
        f"|       | {piece:60} |\n"
        for line in PREFIX.sub("", log).splitlines()
        for piece in textwrap.wrap(line, 60)
    ),
    "carriage returns alone": lambda log: log.replace("\n", "\r"),
    "grep -Hn": each_line(lambda n, line: f"/var/log/nova/nova-compute.log:{n}:{line}"),
    "grep --color": lambda log: re.sub("(support|literal|waiting)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K", log),
    "devstack": each_line(lambda _, line: coloured(line)),
    "journalctl": each_line(lambda _, line: f"Mar 02 10:00:00 host nova-compute[7]: {line}"),
    "journalctl, a time for each line": each_line(
        lambda n, line: f"2026-03-02T10:00:00.{n:06}+0000 host nova-compute[7]: {untimed(line)}"
    ),
    "journalctl -o json": lambda log: journal_json(untimed(log)),
    "journalctl -o json, in colour": lambda log: journal_json(list(coloured(log).encode())),
    "rsyslog": lambda log: (
        "Mar  2 10:00:00 host nova-compute: " + coloured(log, "#033").replace("\n", "#012")
    ),
    "apache2": each_line(
        lambda n, line: f"[Mon Mar 02 10:00:00.{n:06} 2026] [wsgi:error] [pid 7:tid 8] [remote ::1:9] {line}"
    ),
    "juju debug-log": each_line(
        lambda _, line: f"unit-nova-compute-0: 10:00:00 WARNING unit.nova-compute/0.install {untimed(line)}"
    ),
    "oslo.log's JSON": oslo_json,
    "oslo.log's JSON in syslog": lambda log: f"Mar  2 10:00:00 host nova-compute[7]: {oslo_json(log)}",
    "Docker's JSON": each_line(lambda _, line: json.dumps({"log": f"{line}\n", "stream": "stderr"})),
    "amid a long log": lambda log: NOISE * 2000 + log + NOISE * 2000,
}


@pytest.fixture
def findings(command):
    return lambda text: command("explain", "--format=json", stdin=text).json["findings"]


def gist(findings):
    return [(found["kind"], found["cause"], found["cure"], found["count"]) for found in findings]


@pytest.mark.parametrize("sample, kind", SAMPLES.items())
def test_a_traceback_is_one_error(findings, sample, kind):
    (found,) = findings((LOGS / sample).read_text())

    assert (found["kind"], found["count"], found["project"]) == (kind, 1, "nova")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(findings, form):
    for sample in SAMPLES:
        log = (LOGS / sample).read_text()

        assert gist(findings(FORMS[form](log))) == gist(findings(log)), sample


@pytest.mark.parametrize(
    "form, time",
    [
        ("journalctl, a time for each line", "2026-03-02 10:00:00"),
        ("journalctl -o json", "2026-03-02 10:00:00"),
        ("juju debug-log", "10:00:00"),
        ("journalctl", RECEIVER[:19]),
        ("oslo.log's JSON", RECEIVER[:19]),
        ("without prefixes", None),
    ],
)
def test_the_time_is_the_services_own_or_else_its_carriers(findings, form, time):
    assert [(found["first"], found["last"]) for found in findings(FORMS[form](RECEIVER))] == [(time, time)]


def test_apaches_time_has_its_year(findings):
    assert findings(FORMS["apache2"](ERROR))[0]["first"] == "2026-03-02 10:00:00"


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_terminal_may_break_a_line_anywhere(findings, sample):
    log = (LOGS / sample).read_text()
    expected = gist(findings(log))

    for width in range(72, 133, 3):
        wrapped = re.sub(f"(.{{{width}}})(?=.)", "\\1\n", log)

        assert gist(findings(wrapped)) == expected, width


@pytest.mark.parametrize(
    "prose",
    [
        "I see {} and then the server is in ERROR state",
        "2026-03-02 10:00:00 ERROR {}",
        "| fault | {{'code': 500, 'message': '{}'}} |",
        "```\n{}\n```",
    ],
)
def test_an_error_may_be_quoted_in_prose(findings, prose):
    assert gist(findings(prose.format(ERROR))) == gist(findings(ERROR))


def test_a_line_may_break_even_inside_a_number(findings):
    expected = gist(findings(ERROR))

    assert [n for n in range(len(ERROR)) if gist(findings(f"{ERROR[:n]}\n{ERROR[n:]}")) != expected] == []


def test_but_the_next_line_is_not_part_of_a_number(findings):
    (found,) = findings("1. See: Endpoint does not support RPC version 5.1\n2. Restart it")

    assert "RPC 5.1." in found["cause"]


@pytest.mark.parametrize(
    "border",
    [BLOCK - CONTEXT, BLOCK, LONGEST_RECORD],
    ids=["of a window", "of a block", "of a very long line"],
)
@pytest.mark.parametrize("clue", ["", "is not supported "], ids=["alone", "amid text that is parsed"])
def test_an_error_across_a_border_is_found_once(findings, border, clue):
    filler = f"{clue:.<30000} " * 40

    for before in (4001, 4000, 3999, 512, 60, 41, 5):
        text = f"{filler[: border - before]}{ERROR} {filler[: 3 * CONTEXT]}"

        assert gist(findings(text)) == gist(findings(ERROR)), before


def test_both_sides_logs_are_one_finding(command):
    logs = [LOGS / "refused-receiver.log", LOGS / "refused-sender.log"]

    (found,) = command("explain", "--format=json", *logs).json["findings"]

    assert (found["count"], found["logged_by"], found["files"]) == (
        2,
        ["receiver", "sender"],
        list(map(str, logs)),
    )


def test_a_rotated_log_is_unpacked(command, findings, tmp_path):
    packed = tmp_path / "nova-compute.log.2.gz"
    packed.write_bytes(gzip.compress(RECEIVER.encode()))

    assert command("explain", packed).code == 0
    assert findings(packed.read_bytes()) == findings(RECEIVER)


def test_stray_bytes_and_holes_do_no_harm(command, findings):
    damage = b"\0" * 100_000 + b"caf\xe9 \xff\xfe\n"

    assert gist(findings(damage + RECEIVER.encode() + damage)) == gist(findings(RECEIVER))
    assert command("explain", stdin=damage + NOISE.encode()).code == 1


@pytest.mark.parametrize(
    "data, cause",
    [
        (random.Random(0).getrandbits(80_000).to_bytes(10_000, "big"), "not UTF-8 text"),
        (RECEIVER.encode("utf-16"), "not UTF-8 text"),
        (gzip.compress(NOISE.encode())[:-20], "cut short"),
        (b"\x1f\x8b\x08\xff and no more of gzip", "damaged"),
    ],
    ids=["random", "UTF-16", "half a gzip", "false gzip"],
)
def test_what_is_not_text_is_refused(command, data, cause):
    assert command("explain", stdin=data).refused(cause)


def test_so_is_what_cannot_be_opened(command, tmp_path):
    assert command("explain", tmp_path).refused("holds no log")
    assert command("explain", tmp_path / "gone.log").refused("gone.log: No such file")


def test_a_log_that_is_named_twice_is_read_once(command):
    assert "Seen:  once" in command("explain", "-", "-", stdin=ERROR).out


def test_a_paste_ends_with_one_ctrl_d():
    ours, theirs = pty.openpty()
    os.write(ours, f"{ERROR}\n\x04".encode())
    argv, lib = [sys.executable, "-m", "nova_rpc_pin", "explain"], Path(__file__).parents[2] / "lib"

    done = subprocess.run(argv, cwd=lib, stdin=theirs, capture_output=True, text=True, timeout=60)

    os.close(ours)
    os.close(theirs)
    assert done.stdout.startswith("rpc-too-new") and "Ctrl-D" in done.stderr
