"""Nothing of a log's own text gets out, whatever it holds, and memory does not grow with it."""

import re
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nova_rpc_pin.cli import explain
from nova_rpc_pin.explain import lines
from nova_rpc_pin.explain.lines import BLOCK
from nova_rpc_pin.explain.tally import MOST_FINDINGS
from nova_rpc_pin.explain.wordings import WORDINGS

REFUSED = "Endpoint does not support RPC version"
PARSER = '  File "/x/oslo_messaging/_utils.py", line 7, in version_is_compatible\n'
# Each place where a wording, a prefix or a frame has text of the log's own choosing.
PLACES = [
    f"{REFUSED} 6.0. Attempted method: @",
    f"{REFUSED} 6.0. Attempted method: stop_instance\n@",
    f"2026-03-02 10:00:00 @ @[1]: 1 ERROR @ [req-@] rabbit://nova:@@host {REFUSED} 6.0 X-Auth-Token: @",
    f'  File "/@/nova/compute/rpcapi.py", line 7, in @\n{REFUSED} 6.0',
    f'{{"asctime": "@", "levelname": "ERROR", "name": "@", "message": "{REFUSED} 6.0", "process": "@"}}',
    f"{PARSER}invalid literal for int() with base 10: '@'",
    f"{PARSER}invalid literal for int() with base 10: 'yoga\\npassword = @'",
    "Value for option pin_release_version from @ is not valid: Valid values are [@], but found '@'",
]


def is_plain(text):
    return all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("place", PLACES)
def test_a_credential_is_never_printed(command, place, form):
    for secret in ("hunter2", "Hunter2", "80551372"):
        done = command("explain", "--format", form, stdin=place.replace("@", secret))

        assert done.code == 0 and secret not in done.out + done.err


@pytest.mark.parametrize("place", PLACES)
def test_no_escape_reaches_the_terminal(command, place):
    done = command("explain", stdin=place.replace("@", "a\x1b]0;title\x07\x9b2J\u202e"))

    assert done.code == 0 and is_plain(done.out)


def test_nor_does_one_in_a_files_name(command, tmp_path):
    log = tmp_path / "\x1b[2J\udcff.log"
    missing = command("explain", log)
    log.write_text(f"{REFUSED} 6.0")

    assert is_plain(missing.err + command("explain", log).out + command("explain", "--format=json", log).out)


VERSIONS = st.builds("{}.{}".format, st.sampled_from([0, 1, 2, 3, 4, 5, 6, 7, 2024]), st.integers(0, 120))
FIELDS = {
    **dict.fromkeys(("wanted", "lowest", "highest", "package", "cap"), VERSIONS),
    **dict.fromkeys(("level", "needed", "size"), st.integers(0, 99).map(str)),
    "name": st.sampled_from(["Service", "Node", "Volume"]),
    "scope": st.just("cell"),
    "method": st.sampled_from(
        ["stop_instance", "attach_volume", "select_destinations", "heartbeat", "other"]
    ),
    "quoted": st.sampled_from(["''", "'auto'", "'icehouse'", "'2024.1'", "'x'"]),
    "gap": st.just(" "),
}
ERRORS = st.builds(
    lambda wording, fields: wording.template.replace(":last", "").format(**fields),
    st.sampled_from(WORDINGS),
    st.fixed_dictionaries(FIELDS),
)
SURROUNDINGS = st.sampled_from(
    [
        PARSER,
        *(f"2026-03-02 10:00:00.1 7 ERROR {project}.x [-] " for project in ("nova", "ironic", "cinder")),
        *(f'File "nova/{api}/rpcapi.py", line 1, in x\n' for api in ("compute", "conductor", "scheduler")),
        '\n{"MESSAGE": [999], "__REALTIME_TIMESTAMP": "1"}\n',
        '\n{"MESSAGE": null, "__REALTIME_TIMESTAMP": "99999999999999999999999"}\n',
        '\n{"asctime": 1, "levelname": [], "name": {}, "message": null, "traceback": [1]}\n',
        "\n" + '{"a":' * 2000 + "\n",
        "\n",
    ]
)


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(ERRORS | SURROUNDINGS | st.text(max_size=5), max_size=6))
def test_any_mixture_gets_whole_sentences(command, pieces):
    done = command("explain", stdin=" ".join(pieces).encode(errors="replace"))

    assert done.refused("not UTF-8") or (done.code in (0, 1) and is_plain(done.out))
    assert not re.search(r"None|[{}]|\w  \w| [,.]", done.out)


def test_findings_beyond_the_limit_are_only_counted(command):
    log = "".join(f"{REFUSED} 1.{minor}\n" for minor in range(MOST_FINDINGS + 30))

    document = command("explain", "--format=json", stdin=log).json

    assert len(document["findings"]) == MOST_FINDINGS and "30 errors" in document["notes"][0]


def peak_memory(text, path):
    path.write_text(text)
    tracemalloc.start()
    try:
        explain.read(str(path), explain.new_tally())
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


CLUE = "Timed out waiting for a reply"
# For each thing that could pile up, a log with `n` times as much of it.
GROWING = {
    "lines": lambda n: f"2026-03-02 10:00:00 1 INFO nova.x [-] {'.' * 1000}\n" * 300 * n,
    "one line": lambda n: f"{CLUE:.<{BLOCK // 2}}" * 24 * n,
    "one record": lambda n: f"{CLUE:.<{BLOCK // 2}}\n" * 24 * n,
    "processes": lambda n: "".join(
        f"{pid} INFO nova.x [-] {CLUE * (pid % 99 == 0):60}\n" for pid in range(3000 * n)
    ),
    "findings": lambda n: "".join(f"1 INFO nova.x [-] {REFUSED} {i}.1{' ' * 200}\n" for i in range(700 * n)),
}


@pytest.mark.parametrize("what", GROWING)
def test_memory_does_not_grow_with_the(tmp_path, what):
    peak_memory(GROWING[what](1)[:BLOCK], tmp_path / "log")  # This compiles the patterns.

    small, large = (peak_memory(GROWING[what](n), tmp_path / "log") for n in (1, 3))

    assert large < 1.3 * small


def test_passing_over_blocks_changes_no_finding(command, monkeypatch):
    noise = "2026-03-02 10:00:00.000 7 INFO nova.compute.manager [-] Nothing happened\n"
    frames = f'  File "nova/compute/rpcapi.py", line 1, in stop_instance\n{PARSER}'
    error = (
        f"2026-03-02 10:00:01.000 7 ERROR nova.x [-] Failed\n{frames}IndexError: list index out of range\n"
    )
    # The border of a block falls in the frames, and then in the wording.
    log = "".join((noise * 4000)[: 3 * BLOCK - cut - 1] + "\n" + error + "." * (BLOCK - len(error) + cut - 1) + "\n"
                  for cut in (60, len(error) - 10))  # fmt: skip
    quick = command("explain", stdin=log)

    monkeypatch.setattr(lines, "worth_reading", iter)

    assert command("explain", stdin=log) == quick and "2 times" in quick.out
