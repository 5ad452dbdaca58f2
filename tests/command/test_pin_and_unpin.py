"""`pin` and `unpin` edit one file. oslo.config judges what it then means."""

import os

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from oslo_config import cfg

from nova_rpc_pin.conf.parser import MAX_BYTES

PLAIN = b"[DEFAULT]\nhost = a\n"

headers = st.sampled_from(
    ["[DEFAULT]", "[upgrade_levels]", "[Upgrade_Levels]", "[libvirt]", "[default]", "[a b] "]
)
keys = st.sampled_from(["compute", "compute", "Compute", "conductor", "host", "compute "])
values = st.sampled_from(
    ["auto", "yoga", "6.0 # why", "", '"5.11"', "a=b:c", "caf\xe9 \x0c x", "$host", "[x]"]
)
settings_ = st.builds("{}{}{}".format, keys, st.sampled_from(["=", " = ", ": ", "\t=\t"]), values)
continued = st.builds(
    "{}\n{}".format, settings_, st.sampled_from(["  more", "\tcompute = 1.0", " # no comment"])
)
asides = st.sampled_from(["", "   ", "# compute = 4.0", "; [upgrade_levels]", "#"])


@st.composite
def conf_files(draw):
    body = st.lists(st.one_of(headers, settings_, settings_, continued, asides), max_size=10)
    lines = draw(st.lists(asides, max_size=2)) + draw(
        st.just([]) | st.builds(lambda h, b: [h, *b], headers, body)
    )
    text = "\n".join(lines) + draw(st.sampled_from(["", "\n", "\n\n"]))
    ends = draw(st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=1, max_size=2))
    first, *rest = text.split("\n")
    return (first + "".join(ends[at % len(ends)] + line for at, line in enumerate(rest))).encode()


def meaning(path):
    """Every option's values, in order."""
    sections = {}
    parser = cfg.ConfigParser(str(path), {})
    parser._add_normalized(sections)
    parser.parse()
    return {(section, key): found for section, options in sections.items() for key, found in options.items()}


def loaded(path):
    conf = cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("compute"), "upgrade_levels")
    conf([f"--config-file={path}"], default_config_dirs=[])
    return conf.upgrade_levels.compute


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "nova.conf"
    path.write_bytes(PLAIN)
    return path


@settings(
    derandomize=True, database=None, max_examples=250, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(original=conf_files())
def test_pin_changes_one_option_and_unpin_gives_back_the_bytes(command, file, original):
    assume(original.strip())
    file.write_bytes(original)
    before = meaning(file)

    assert command("pin", "yoga", "--config-file", file).code == 0
    assert command("pin", "epoxy", "--config-file", file).code == 0
    pinned = file.read_bytes()
    assert loaded(file) == "6.4"
    assert meaning(file) == {**before, ("upgrade_levels", "compute"): ["6.4"]}

    assert command("pin", "2025.1", "--config-file", file).out.startswith("Already pinned")
    assert file.read_bytes() == pinned

    assert command("unpin", "--config-file", file).code == 0
    assert file.read_bytes() == original


def test_mode_owner_and_symlink_are_kept(command, file, tmp_path):
    link = tmp_path / "link.conf"
    link.symlink_to(file.name)
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 64060, 64061)
    before = file.stat()

    for words in (["pin", "zed"], ["unpin"]):
        command(*words, "--config-file", link)
        after = file.stat()
        assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
        assert link.is_symlink() and loaded(link) == ("6.1" if "zed" in words else None)
    assert sorted(os.listdir(tmp_path)) == ["link.conf", "nova.conf"]


def test_bytes_that_are_not_utf_8_are_kept(command, file):
    file.write_bytes(b"# caf\xe9\n" + PLAIN)

    command("pin", "zed", "--config-file", file)
    command("unpin", "--config-file", file)

    assert file.read_bytes() == b"# caf\xe9\n" + PLAIN


def test_what_someone_adds_while_it_is_pinned_is_kept(command, file):
    command("pin", "zed", "--config-file", file)
    file.write_bytes(file.read_bytes() + b"scheduler = 4.3\n")

    command("unpin", "--config-file", file)

    assert file.read_bytes() == PLAIN + b"[upgrade_levels]\nscheduler = 4.3\n"


def test_unpin_says_when_an_older_pin_comes_back(command, file):
    file.write_bytes(b"[upgrade_levels]\ncompute = yoga\n")
    command("pin", "zed", "--config-file", file)

    assert "Line 2 still sets compute = yoga" in command("unpin", "--config-file", file).out


def test_ironic_conf_gets_ironics_pin(command, tmp_path):
    path = tmp_path / "ironic.conf"
    path.write_bytes(PLAIN)

    command("pin", "zed", "--config-file", path)

    assert meaning(path) == {("DEFAULT", "host"): ["a"], ("DEFAULT", "pin_release_version"): ["21.1"]}


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"# Configuration file maintained by Juju.\n" + PLAIN, "deploy the nova-rpc-pin charm"),
        (PLAIN + b"[cells]\nenable = True\n", "line 4 enables cells v1"),
        (b"\xef\xbb\xbf" + PLAIN, "byte-order mark"),
        (PLAIN + b"[datab", "line 3 is not a whole [section]"),
        (PLAIN + b"hunter2\n", "line 3 is not `option = value`"),
        (b'{"model": 1}', "before any [section]"),
        (b"", "it is empty"),
        (PLAIN + b"#" * 2**23, "limit of 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_must_not_be_pinned_is_left_alone(command, file, content, cause):
    file.write_bytes(content)

    done = command("pin", "zed", "--config-file", file)

    assert done.refused(cause) and "hunter2" not in done.err
    assert file.read_bytes() == content


def test_unpin_names_every_cap_that_is_left(command, file):
    file.write_text(
        "[upgrade_levels]\nconductor = 2.0\nscheduler = 4.3\ncert =\nconductor = ocata\ncompute = auto\n"
        "[DEFAULT]\npin_release_version = 21.1\nscheduler = 1.0\n"
    )
    left = [
        "Line 3 still sets scheduler = 4.3, which nova-rpc-pin did not write.",
        "Line 5 still sets conductor = ocata, which nova-rpc-pin did not write.",
        "Line 6 still sets compute = auto, which nova-rpc-pin did not write.",
        "Line 8 still sets pin_release_version = 21.1, which nova-rpc-pin did not write.",
    ]
    assert command("unpin", "--config-file", file).out.splitlines() == [
        "The file has no pin from nova-rpc-pin.",
        *left,
    ]

    file.write_text("[upgrade_levels]\nscheduler = 4.3\n")
    command("pin", "ocata", "--config-file", file)
    assert "Line 2 still sets scheduler = 4.3" in command("unpin", "--config-file", file).out


@pytest.mark.parametrize(
    "line, shown",
    [
        ("scheduler = 4.3\n  password = hunter2", "scheduler"),
        ("compute = hunter2", "compute"),
        ("conductor = 3.0\x1b[2J", "conductor"),
        ("\x1b[2Jconductor = 3.0", "an option of [upgrade_levels]"),
        ("hunter2@db:3306", "an option of [upgrade_levels]"),
    ],
    ids=ascii,
)
def test_unpin_prints_no_secret_and_no_escape(command, file, line, shown):
    file.write_text(f"[upgrade_levels]\n{line}\n")

    told = command("unpin", "--config-file", file).out

    assert (
        told
        == f"The file has no pin from nova-rpc-pin.\nLine 2 still sets {shown}, which nova-rpc-pin did not write.\n"
    )


def of_size(size):
    return PLAIN + b"#" * (size - len(PLAIN) - 1) + b"\n"


def test_a_pin_that_would_take_the_file_over_the_limit_is_refused(command, file):
    file.write_bytes(of_size(MAX_BYTES - 20))

    assert command("pin", "zed", "--config-file", file).refused("would take it over the limit of 8 MiB")
    assert file.read_bytes() == of_size(MAX_BYTES - 20)


def test_a_file_that_an_earlier_pin_took_over_the_limit_is_unpinned(command, file):
    command("pin", "zed", "--config-file", file)
    file.write_bytes(file.read_bytes().replace(PLAIN, of_size(MAX_BYTES)))

    assert command("unpin", "--config-file", file).out.startswith("Unpinned")
    assert file.read_bytes() == of_size(MAX_BYTES)
