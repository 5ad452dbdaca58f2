"""Nothing of a log's own text gets out, whatever it holds, and memory does not grow with it."""

import random
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench.loads import logs as logs_of_the_benchmark
from nova_rpc_pin.cli.explain import excerpts, logs, needles, walk
from nova_rpc_pin.cli.explain.streams import BLOCK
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
    "Unknown column 'instances.@' in 'field list' [parameters: {'password': '@'}]",
    "stop_instance() got an unexpected keyword argument '@'",
    f"Mar  2 10:00:00 @ @[1]: {REFUSED} 6.0",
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
    "quoted": st.sampled_from(["''", "'auto'", "'icehouse'", "'2024.1'", "'x'", "'instances.x'"]),
    "gap": st.just(" "),
    "plural": st.just("s"),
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

    assert done.refused("not UTF-8") or (done.code in (0, 1) and is_plain(done.out + done.err))
    assert not re.search(r"None|[{}]|\w  \w| [,.]", done.out)


def test_findings_beyond_the_limit_are_only_counted(command):
    log = "".join(f"{REFUSED} 1.{minor}\n" for minor in range(MOST_FINDINGS + 30))

    document = command("explain", "--format=json", stdin=log).json

    assert len(document["findings"]) == MOST_FINDINGS and "30 errors" in document["notes"][0]


def peak_memory(text, path):
    path.write_text(text)
    tracemalloc.start()
    try:
        logs.search([str(path)])
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


CLUE = "This is not supported"
# For each thing that could pile up, this has a log with `n` times as much of it.
GROWING = {
    "lines": lambda n: f"2026-03-02 10:00:00 1 INFO nova.x [-] {'.' * 1000}\n" * 2000 * n,
    "one line": lambda n: f"{CLUE:.<30000}" * 70 * n,
    "one record": lambda n: f"{CLUE:.<30000}\n" * 70 * n,
    "processes": lambda n: "".join(f"{pid} INFO nova.x [-] {CLUE:800}\n" for pid in range(2500 * n)),
    "findings": lambda n: "".join(f"1 INFO nova.x [-] {REFUSED} {i}.1{' ' * 4000}\n" for i in range(500 * n)),
}


@pytest.mark.parametrize("what", GROWING)
def test_memory_does_not_grow_with_the(tmp_path, what, monkeypatch):
    # Small windows let a small log fill the pipeline, and without any in flight the peak does not depend on timing.
    monkeypatch.setattr(excerpts, "BLOCK", 4 * excerpts.CONTEXT)
    monkeypatch.setattr(excerpts, "_WINDOWS_AHEAD", 0)
    monkeypatch.setattr(walk, "BLOCK", excerpts.CONTEXT)
    peak_memory(GROWING[what](1)[:10_000], tmp_path / "log")  # This compiles the patterns.

    small, large = (peak_memory(GROWING[what](n), tmp_path / "log") for n in (1, 3))

    assert large < 1.3 * small


NOISE = "2026-03-02 10:00:00.000 7 INFO nova.compute.manager [-] Nothing happened\n"
SAMPLES = [path.read_text() for path in sorted((Path(__file__).parents[1] / "fixtures/logs").iterdir())]


@pytest.mark.parametrize("seed", range(3))
def test_passing_over_most_of_a_log_changes_no_finding(command, monkeypatch, seed):
    draw, log = random.Random(seed), ""
    for sample in draw.sample(SAMPLES * 2, 2 * len(SAMPLES)):
        log += NOISE * draw.randrange(300) + sample
    # The border of the first window falls inside an error.
    border = BLOCK - excerpts.CONTEXT - draw.randrange(1000) - len(log)
    log += f"{NOISE[:-1]:{border}}\n" + draw.choice(SAMPLES) + NOISE * 2000
    quick = command("explain", stdin=log)

    monkeypatch.setattr(excerpts.Excerpts, "_bytes", lambda _, blocks: blocks)

    assert command("explain", stdin=log) == quick and quick.out.count(" times, ") == 4


def test_a_harmless_traceback_is_not_even_parsed():
    harmless = "\n".join(logs_of_the_benchmark.lines_with_tracebacks(random.Random(0))).encode()

    with ThreadPoolExecutor(1) as pool:
        assert b"Timed out" in harmless and "".join(excerpts.Excerpts(pool).of([harmless])) == ""


@pytest.mark.parametrize("count", [3, 150])
def test_the_search_finds_the_same_without_its_library(monkeypatch, count):
    words = [b"<%d>" % number for number in range(count)]
    data = b" ".join(random.Random(0).choices(words, k=500))
    expected = [(match.start(), match[0]) for match in re.finditer(rb"<[0-9]+>", data)]
    assert needles.Needles(words).find(data) == expected

    monkeypatch.setattr(needles, "ahocorasick_rs", None)

    assert needles.Needles(words).find(data) == expected
