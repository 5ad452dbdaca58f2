"""`explain` reads directories and archives, and lists whatever it could not read."""

import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import tarfile
import zipfile

import pytest

from nova_rpc_pin.cli.explain import coverage, printout
from nova_rpc_pin.cli.explain.coverage import Unread
from nova_rpc_pin.cli.explain.streams import BLOCK

REFUSED = "Endpoint does not support RPC version 6.2. Attempted method: rebuild_instance"
ERROR = f"2026-03-02 10:00:00.000 7 ERROR oslo_messaging.rpc.server [-] {REFUSED}\n".encode()
QUIET = b"2026-03-02 10:00:00.000 7 INFO nova.compute.manager [-] Nothing happened\n"
BINARY = random.Random(0).getrandbits(8 * 3000).to_bytes(3000, "big")
# This does not compress well, so a cut or a change in the middle of its packed form leaves its start readable.
VARIED = b"".join(b"%s %x\n" % (QUIET[:-1], random.Random(n).getrandbits(256)) for n in range(3000))


def tar(members, form=tarfile.GNU_FORMAT):
    """A member is its content, or the target of a symbolic link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=form) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


class Pipe(io.BytesIO):
    def seek(self, *_):
        raise OSError("A pipe cannot seek.")


def zipped(members, method=zipfile.ZIP_DEFLATED, file=io.BytesIO, **options):
    data = file()
    with zipfile.ZipFile(data, "w", method) as archive:
        archive.comment = b"made for a test"
        for name, content in members.items():
            with archive.open(name, "w", **options) as member:
                member.write(content)
    return data.getvalue()


def rotated(log):
    return {"nova/": b"", "nova/a.log": QUIET, "nova/a.log.2.gz": gzip.compress(log), "nova/b.log": QUIET}


def in_two_streams(compress):
    return lambda log: compress(log[:100]) + compress(log[100:])


def changed(data, position):
    return (
        data[:position] + bytes(byte ^ 0xFF for byte in data[position : position + 4]) + data[position + 4 :]
    )


PACKINGS = {
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "gzip in two streams": in_two_streams(gzip.compress),
    "xz in two streams": in_two_streams(lambda data: lzma.compress(data) + bytes(4)),
    "bzip2 in two streams": in_two_streams(bz2.compress),
    "tar": lambda log: tar({"a.log": QUIET, "a.log.2.gz": gzip.compress(log)}),
    "tar with long names": lambda log: tar({"n" * 300: log}),
    "pax": lambda log: tar({"é" * 300: log}, tarfile.PAX_FORMAT),
    "tar.gz": lambda log: gzip.compress(tar({"a.log.2.gz": gzip.compress(log)})),
    "tar.xz in tar.bz2": lambda log: bz2.compress(tar({"a.tar.xz": lzma.compress(tar({"a.log": log}))})),
    "zip": lambda log: zipped(rotated(log)),
    "stored zip": lambda log: zipped(rotated(log), zipfile.ZIP_STORED),
    "zip with bzip2": lambda log: zipped(rotated(log), zipfile.ZIP_BZIP2),
    "zip64": lambda log: zipped(rotated(log), zipfile.ZIP_STORED, force_zip64=True),
    "zip written to a pipe": lambda log: zipped(rotated(log), file=Pipe),
    "stored zip written to a pipe": lambda log: zipped(rotated(log), zipfile.ZIP_STORED, Pipe),
    "zip64 written to a pipe": lambda log: zipped(rotated(log), file=Pipe, force_zip64=True),
    "zip in tar.gz": lambda log: gzip.compress(tar({"a.zip": zipped({"a.log": log})})),
    "tar.xz in zip": lambda log: zipped({"a.tar.xz": lzma.compress(tar({"a.log": log}))}),
}


@pytest.fixture
def explain(command):
    """Return the count of the error, and the reason for each name that was not read."""

    def run(*paths, stdin=b""):
        done = command("explain", "--format=json", *paths, stdin=stdin)
        count = sum(found["count"] for found in done.json["findings"])
        assert done.code == (0 if count else 1 if done.json["complete"] else 2)
        assert done.err.count("\n") == (not done.json["complete"])
        return count, {each["file"]: each["reason"] for each in done.json["not_read"]}

    return run


def write(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
    return directory


@pytest.mark.parametrize("packing", PACKINGS)
def test_an_error_is_found_however_it_is_packed(explain, tmp_path, packing):
    packed = PACKINGS[packing](ERROR + QUIET)

    assert explain(stdin=packed) == explain(write(tmp_path, {"no-suffix": packed})) == (1, {})
    assert explain(stdin=PACKINGS[packing](QUIET * 2)) == (0, {})


@pytest.mark.parametrize("packing", PACKINGS)
def test_text_and_packed_data_may_follow_each_other(explain, packing):
    packed = PACKINGS[packing](ERROR + QUIET)

    assert explain(stdin=ERROR + packed + packed + ERROR + gzip.compress(ERROR) + packed + ERROR) == (7, {})


@pytest.mark.parametrize("packing", ["gzip", "bzip2", "tar", "zip"])
def test_packed_data_may_begin_at_the_border_of_a_block(explain, packing):
    for before in (0, 1, 5, 260, 511, 512, 513):
        assert explain(stdin=b"." * (BLOCK - before) + PACKINGS[packing](ERROR)) == (1, {}), before


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_cut_or_a_change_is_never_silent(command, packing):
    packed, draw = PACKINGS[packing](ERROR + QUIET), random.Random(0)
    end = len(packed.rstrip(b"\0"))
    spoiled = [packed[: draw.randrange(300, end) if end > 600 else draw.randrange(20, end)] for _ in range(8)]
    # A tar has no checksum of its members' contents.
    if "tar" not in packing and packing != "pax":
        spoiled += [changed(packed, draw.randrange(end)) for _ in range(8)]

    assert [data for data in spoiled if command("explain", stdin=data).code == 1] == []


@pytest.mark.parametrize("packing", ["gzip", "xz", "tar.gz", "pax", "zip"])
def test_what_comes_before_a_cut_is_read(explain, packing):
    packed = PACKINGS[packing](ERROR + VARIED)

    count, unread = explain(stdin=packed[: len(packed) // 2])

    assert count == 1 and set(unread.values()) == {Unread.CUT.value}


def test_a_tar_that_is_cut_between_two_members_is_incomplete(explain):
    assert explain(stdin=tar({"a": QUIET, "b": QUIET, "c": ERROR})[:2048]) == (0, {"-": Unread.CUT.value})


def test_the_members_after_a_damaged_header_are_read(explain):
    archive = changed(tar({"a": ERROR, "b": QUIET, "c": gzip.compress(ERROR)}), 1024)

    assert explain(stdin=archive) == (2, {"-": Unread.DAMAGED.value})


def test_a_zip_member_that_fails_its_checksum_is_listed(explain):
    archive = zipped({"a": ERROR, "b": QUIET}, zipfile.ZIP_STORED).replace(b"support", b"SUPPORT")

    assert explain(stdin=archive) == (0, {"-/a": Unread.DAMAGED.value})


def encrypted(archive):
    return archive[:6] + b"\x01" + archive[7:]


UNREADABLE = {
    "cut.gz": (gzip.compress(QUIET)[:-20], Unread.CUT),
    "damaged.xz": (changed(lzma.compress(QUIET), 70), Unread.DAMAGED),
    "damaged.bz2": (changed(bz2.compress(QUIET), 10), Unread.DAMAGED),
    "system.journal": (b"LPKSHHRH" + BINARY, Unread.JOURNAL),
    "a.log.zst": (b"\x28\xb5\x2f\xfd" + BINARY, Unread.OTHER_FORMAT),
    "wtmp": (BINARY, Unread.BINARY),
    "partly-text.log": (VARIED * 4 + BINARY[:100] + QUIET, Unread.BINARY),
    "utf-16.log": (ERROR.decode().encode("utf-16"), Unread.BINARY),
    "secret.zip/a": (encrypted(zipped({"a": ERROR})), Unread.ENCRYPTED),
    "lzma.zip/a": (zipped({"a": ERROR}, zipfile.ZIP_LZMA), Unread.OTHER_FORMAT),
    "dangling.log": ("gone", Unread.LINK),
    "outside.log": ("/etc/passwd", Unread.LINK),
}


@pytest.mark.parametrize("name", UNREADABLE)
@pytest.mark.parametrize("neighbour, count", [(ERROR, 2), (QUIET, 0)], ids=["with findings", "without"])
def test_an_unreadable_file_is_listed_and_hides_no_other(explain, tmp_path, name, neighbour, count):
    content, reason = UNREADABLE[name]
    files = {"a": neighbour, name.partition("/")[0]: content, "z": neighbour}

    assert explain(write(tmp_path, files)) == (count, {f"{tmp_path}/{name}": reason.value})
    assert explain(stdin=tar(files)) == (count, {f"-/{name}": reason.value})


def test_damage_early_on_a_pipe_hides_nothing_after_it(explain):
    damaged = gzip.compress(VARIED)[:5000] + BINARY

    assert explain(stdin=damaged + (QUIET + gzip.compress(ERROR)) * 300)[0] == 300


def test_a_missing_file_hides_no_other(explain, tmp_path):
    assert explain(tmp_path / "gone", "-", stdin=ERROR) == (
        1,
        {f"{tmp_path}/gone": "No such file or directory"},
    )


def test_a_directory_that_cannot_be_listed_is_named(explain, tmp_path, monkeypatch):
    write(tmp_path, {"a": QUIET, "private/b": ERROR})
    listdir = os.listdir

    def refusing(path):  # The tests may run as root, whom no mode keeps out.
        if path.endswith("private"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)

    assert explain(tmp_path) == (0, {f"{tmp_path}/private": "Permission denied"})


def test_a_log_that_is_partly_binary_is_never_clean(command):
    assert command("explain", stdin=VARIED * 4 + BINARY).refused("not UTF-8 text")


def test_a_hole_is_not_binary_data_wherever_it_lies(explain):
    for start in range(400, 1700, 29):
        assert explain(stdin=b"." * start + bytes(64) + QUIET * 30) == (0, {}), start


def test_an_incomplete_search_says_so_and_what_it_looked_for(command, tmp_path):
    done = command("explain", write(tmp_path, {"a": QUIET, "b": BINARY, "c": BINARY}))

    assert done.code == 2 and done.out.startswith("The search is incomplete.")
    assert "ServiceTooOld" in done.out and f"\n  {tmp_path}/b\n  {tmp_path}/c" in done.out
    assert f"{tmp_path}/b: " in done.err and "1 other file" in done.err


def test_each_file_is_read_once_and_no_link_or_pipe_is_a_trap(explain, tmp_path):
    write(tmp_path, {"d/a.log": ERROR, "d/link.log": "a.log", "d/up": "..", "loop": "loop"})
    os.link(tmp_path / "d/a.log", tmp_path / "d/hard.log")
    os.mkfifo(tmp_path / "fifo")

    assert explain(tmp_path, tmp_path / "d", tmp_path / "d/link.log") == (
        1,
        {f"{tmp_path}/fifo": Unread.SPECIAL.value, f"{tmp_path}/loop": Unread.LINK.value},
    )


def test_a_link_or_a_pipe_that_is_given_is_read(explain, tmp_path):
    write(tmp_path, {"d/a.log": ERROR, "link": "d"})
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(ERROR))
    os.close(writer)

    assert explain(tmp_path / "link", f"/dev/fd/{reader}") == (2, {})
    os.close(reader)


def test_a_charms_source_code_is_not_taken_for_a_log(explain, tmp_path):
    files = {"a.log": QUIET, "charm/lib/errors.py": ERROR}

    assert explain(stdin=tar(files)) == (0, {"-/charm/lib/errors.py": Unread.NOT_A_LOG.value})
    assert explain(write(tmp_path, files)) == (0, {f"{tmp_path}/charm/lib/errors.py": Unread.NOT_A_LOG.value})
    assert explain(tmp_path / "charm/lib/errors.py") == (1, {})


def test_the_holes_of_a_sparse_member_are_not_unpacked(explain, tmp_path):
    with open(tmp_path / "lastlog", "wb") as file:
        file.seek(2**40)
        file.write(ERROR)

    for form in ("gnu", "posix"):
        archive = subprocess.check_output(["tar", "-cS", f"--format={form}", "-C", tmp_path, "lastlog"])

        assert explain(stdin=archive + gzip.compress(ERROR)) == (2, {})


def layers(data, count):
    return layers(gzip.compress(data), count - 1) if count else data


def test_layers_are_limited(explain):
    def with_layers(count):
        return explain(stdin=tar({"deep": layers(ERROR, count - 1), "next": ERROR}))

    assert with_layers(coverage.MOST_LAYERS) == (2, {})
    assert with_layers(coverage.MOST_LAYERS + 1) == (1, {"-/deep": Unread.TOO_DEEP.value})


def test_a_bomb_is_stopped_and_the_next_file_is_read(explain, tmp_path, monkeypatch):
    monkeypatch.setattr(coverage, "ALLOWANCE", BLOCK)
    bomb = gzip.compress(gzip.compress(ERROR) + gzip.compress(bytes(BLOCK)) * 50 + gzip.compress(ERROR))
    write(tmp_path, {"bomb": bomb, "large": gzip.compress(VARIED * 8 + ERROR)})

    assert explain(tmp_path) == (2, {f"{tmp_path}/bomb": Unread.TOO_LARGE.value})


@pytest.mark.parametrize("pack", [tar, zipped])
def test_members_are_limited(explain, monkeypatch, pack):
    monkeypatch.setattr(coverage, "MOST_MEMBERS", 5)

    count, unread = explain(stdin=pack({str(number): ERROR for number in range(20)}))

    assert count == 5 and unread["-"] == Unread.TOO_MANY.value


def test_a_header_cannot_claim_gigabytes(explain):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2**32

    assert explain(stdin=header.tobuf(tarfile.GNU_FORMAT) + ERROR) == (1, {"-": Unread.DAMAGED.value})


def test_the_list_of_unread_files_is_limited(command, monkeypatch):
    monkeypatch.setattr(coverage, "MOST_LISTED", 12)
    archive = tar({f"{number:02}": BINARY for number in range(15)})

    done = command("explain", stdin=archive)

    assert done.out.count("standard input/") == printout.MOST_SHOWN
    assert "and 2 more" in done.out and "leaves out 3 files" in done.out and "14 other files" in done.err


def test_no_members_name_reaches_the_terminal_as_an_escape(command):
    archive = zipped({"\x1b[2J\x9b.log": ERROR, "\x1b]0;x\x07\nb": BINARY})

    done = command("explain", stdin=archive)

    assert "?[2J?.log" in done.out and (done.out + done.err).replace("\n", "").isprintable()


LOG = "var/log/nova/nova-compute.log.2.gz"
SOSREPORT = "sosreport-node-7-00123456-2026-03-02-qwertyu"
HOSTS = {
    "a sosreport": (
        {f"{SOSREPORT}/{LOG}": ERROR, f"{SOSREPORT}/sos_commands/host/hostname": b"node-7\n"},
        "node-7",
    ),
    "one without its hostname": ({f"sosreport-node-7-2026-03-02-qwertyu/{LOG}": ERROR}, "node-7"),
    "an old one": ({f"sosreport-node-7.123-20180302100000/{LOG}": ERROR}, "node-7"),
    "sos collect": (
        {
            f"sos-collector-2026-03-02-qwert/{SOSREPORT}.tar.xz": tar(
                {f"r/{LOG}": ERROR, "r/etc/hostname": b"n7"}
            )
        },
        "n7",
    ),
    "a crashdump": (
        {
            f"id/3/baremetal/{LOG}": ERROR,
            **{f"id/{link}": "3/baremetal" for link in ("ceph-osd_1", "nova-compute_0", "10.5.0.3")},
        },
        "machine 3 (nova-compute/0 and 1 more)",
    ),
    "a container in one": ({f"0/lxd/2/{LOG}": ERROR}, "machine 0/lxd/2"),
    "syslog": ({f"{SOSREPORT}/syslog": b"Mar  2 10:00:00 node-9 nova-compute[7]: " + ERROR}, "node-9"),
    "the journal's JSON": (
        {
            "journal": b'{"__REALTIME_TIMESTAMP": "1", "_HOSTNAME": "node-9", "SYSLOG_IDENTIFIER": "nova-compute", '
            b'"MESSAGE": "%s"}' % REFUSED.encode()
        },
        "node-9",
    ),
    "nothing": ({f"backup/{LOG}": ERROR}, None),
}


@pytest.mark.parametrize("layout", HOSTS)
def test_a_finding_names_its_file_and_host(command, tmp_path, layout):
    files, host = HOSTS[layout]
    write(tmp_path, {"unpacked/" + name: content for name, content in files.items()})
    write(tmp_path, {"packed.tar.xz": lzma.compress(tar(files))})

    for path in (tmp_path / "unpacked", tmp_path / "packed.tar.xz"):
        document = command("explain", "--format=json", path).json
        (source,) = document["findings"][0]["sources"]

        assert source["file"].startswith(f"{path}/{next(iter(files))}") and source["host"] == host
        assert document["complete"] and (f"Hosts: {host}\n" in command("explain", path).out) == bool(host)
