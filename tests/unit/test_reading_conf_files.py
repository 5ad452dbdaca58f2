"""Our reader, judged by oslo.config's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oslo_config import cfg

from nova_rpc_pin.conf import parser
from nova_rpc_pin.errors import InputError

REFUSED = object()
OPTIONS = (("upgrade_levels", "compute"), ("DEFAULT", "host"))
LINES = [
    *(
        "[upgrade_levels]",
        "[Upgrade_Levels]",
        "[upgrade_levels] ",
        "[ upgrade_levels ]",
        "[DEFAULT]",
        "[default]",
    ),
    *(
        "compute = 6.4",
        "compute: auto",
        "compute=",
        "Compute = 5.0",
        "compute = 'zed'",
        "compute = 6.0 # old",
    ),
    *(
        "host = a:b",
        "host: a=b",
        'host = "',
        "host = a\x0cb",
        "# compute = 1.0",
        "; note",
        "",
        "  ",
        "  more",
    ),
    *("  # indented", "[broken", "[]", "word", "= value"),
]


@pytest.fixture(scope="module")
def oslo(tmp_path_factory):
    path = tmp_path_factory.mktemp("conf") / "nova.conf"

    def read(text):
        path.write_bytes(text.encode())
        loaded = cfg.ConfigOpts()
        loaded.register_opt(cfg.StrOpt("host"))
        loaded.register_opt(cfg.StrOpt("compute"), "upgrade_levels")
        try:
            loaded([], default_config_files=[str(path)], default_config_dirs=[], use_env=False)
        except cfg.ConfigFileParseError:
            return REFUSED
        return [loaded.upgrade_levels.compute, loaded.host]

    return read


def ours(text):
    try:
        found = [parser.parse(text).get(*option) for option in OPTIONS]
    except InputError:
        return REFUSED
    return [setting and setting.value for setting in found]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[upgrade_levels]\ncompute = auto\n[api]\n[UPGRADE_LEVELS]\ncompute = 6.4",
        "[upgrade_levels]\ncompute = 6.4\n[UPGRADE_LEVELS]\ncompute = 6.3\n[upgrade_levels]\ncompute = 6.2\n",
        "[upgrade_levels]\ncompute = 6.4\n  and more\n",
        "[upgrade_levels]\ncompute = 6.4\n\n  and more\n",
        "[default]\nhost = lower\n",
        "\ufeff[DEFAULT]\nhost = a\n",
        "host = a\n",
        *(f"[upgrade_levels]\n{line}\n" for line in LINES),
    ],
    ids=ascii,
)
def test_a_known_oddity_reads_as_oslo_config_reads_it(oslo, text):
    assert ours(text) == oslo(text)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(lines=st.lists(st.sampled_from(LINES[:-5]), max_size=8), end=st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_file_reads_as_oslo_config_reads_it(oslo, lines, end):
    text = end.join(["[upgrade_levels]", *lines])

    assert ours(text) == oslo(text)


def test_an_error_gives_the_lines_number_and_never_its_text():
    with pytest.raises(InputError, match="line 3") as raised:
        parser.parse("[database]\n\npassword hunter2\n")

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text, maintained",
    [
        ("# [ WARNING ]\n# Configuration file maintained by Juju. Local changes may be overwritten.\n", True),
        ("[DEFAULT]\nnote = maintained by Juju\n", False),
    ],
)
def test_whether_juju_maintains_a_file(text, maintained):
    assert parser.maintained_by_juju(text) == maintained


def test_a_value_of_very_many_lines_is_read_whole():
    (setting,) = parser.parse("[DEFAULT]\nhost = a\n" + " b\n" * 20_000).settings

    assert (setting.value, setting.lines) == ("a" + "\nb" * 20_000, range(1, 20_002))
