"""Whatever the readers are given, they do bounded work, and give a result or a refusal of one line."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nova_rpc_pin.cli import status_file
from nova_rpc_pin.conf import owner, parser, pinfile
from nova_rpc_pin.errors import InputError
from nova_rpc_pin.openstack.projects import PROJECTS
from nova_rpc_pin.openstack.releases import BY_NAME
from nova_rpc_pin.plan.juju_status import JujuStatus
from nova_rpc_pin.render import pin_templates

TABLE = (Path(__file__).parent / "status.txt").read_text()
OLD = """\
model:
  version: 2.3.9
  sla: unsupported
machines:
  "0":
    series: xenial
applications:
  api:
    charm: cs:nova-cloud-controller-300
    relations:
      cloud-compute:
      - kvm
    units:
      api/0:
        machine: "0"
    version: 15.1.5
  kvm:
    charm: cs:nova-compute-270
    relations:
      cloud-compute:
      - api
    units:
      kvm/0:
        machine: "0"
    version: 15.1.5
"""
JSON = json.dumps(yaml.safe_load(OLD), indent=1)

quick = settings(
    derandomize=True, database=None, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck)
)
marks = st.sampled_from(
    [*"\n\r\t :-[]{}\"'#&*!%|\0\x1b\x85\u2003\udcff", "  ", "&a ", "*a", "model:", "\\U7fffffff"]
)
noise = st.lists(marks | st.text(max_size=3), max_size=4).map("".join)
trees = st.recursive(
    st.text(max_size=5) | st.sampled_from(["2024.10", "no", "~", "kvm/0"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/0", max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)
conf_lines = st.sampled_from(
    [
        *("[DEFAULT]", "[upgrade_levels]", "[pxe]", "[app:a]", "compute = 6.0", "pin_release_version = zed"),
        *("  more", "", "# nova-rpc-pin added this section.", "# nova-rpc-pin: release 25, cap 6.0."),
        *("# nova-rpc-pin overrides: compute = auto", "# nova-rpc-pin overrides:  more"),
    ]
)


@st.composite
def damaged(draw, *texts):
    text = draw(st.sampled_from(texts))
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(noise) + text[at + draw(st.sampled_from([0, 1, 20, len(text)])) :]


@st.composite
def misshapen(draw):
    """A status with one value, at any depth, replaced by anything."""
    document = node = json.loads(JSON)
    key = draw(st.sampled_from(list(node)))
    while isinstance(node[key], dict) and draw(st.integers(0, 3)):
        node = node[key]
        key = draw(st.sampled_from(list(node)))
    node[key] = draw(trees | st.none() | st.integers() | st.booleans())
    return draw(st.sampled_from([json.dumps, yaml.safe_dump]))(document)


def outcome(read, text):
    """The result, or the refusal's line."""
    try:
        return read(text)
    except InputError as error:
        assert str(error).isprintable() and str(error)
        return str(error)


@quick
@given(text=damaged(TABLE, OLD, JSON) | misshapen() | noise)
def test_any_status_gives_a_result_or_one_line(text):
    assert isinstance(outcome(status_file.parse, text), (JujuStatus, str))


@quick
@given(tree=trees)
def test_yaml_loads_as_it_was_written_with_every_value_as_text(tree):
    assert status_file.load_yaml(yaml.safe_dump(tree)) == tree


@quick
@given(lines=st.lists(conf_lines, max_size=8), extra=noise, project=st.sampled_from(sorted(PROJECTS)))
def test_any_conf_file_takes_the_pin_or_gives_one_line(lines, extra, project):
    text, level = "\n".join(["[DEFAULT]", *lines, extra]), PROJECTS[project].level(BY_NAME["zed"])

    def pinned(text):
        assert "".join(parser.parse(text).lines) == text
        found = owner.project_of([f"/etc/{project}.conf"], parser.parse(text))
        after = parser.parse(pinfile.pinned(text, found, level, pin_templates(found)))
        return [setting.value for setting in after.every(found.section, found.option)]

    values = outcome(pinned, text)

    assert isinstance(values, str) or values == [str(level.cap)]


def chain(link, count):
    """Each anchor refers to the one before, wherever `link` has a `@`."""
    links = (f"  a{n + 1}: &a{n + 1} {link.replace('@', f'*a{n}')}\n" for n in range(count))
    return "model:\n  a0: &a0 x\n" + "".join(links)


@pytest.mark.parametrize(
    "text, cause",
    [
        (chain("[@, @, @, @, @, @, @, @, @]", 12), "repeats too much through aliases"),
        (chain("[" * 40 + "@" + "]" * 40, 30), "nested deeper than the limit of 50"),
        (f"a: &a {'x' * 2000}\nb: [{'*a, ' * 2000}]", "repeats too much through aliases"),
        ("a:\n\tb: c", "line 2 of its YAML is indented with a tab"),
        ("a: &a [*a]", "damaged"),
        ("%TAG !a! b\n---\na: b", "%TAG"),
        ("a: b\n---\nc: d", "damaged, at line 2"),
        ("a: \udcff", "damaged"),
    ],
    ids=["wide", "deep", "long", "tab", "circular", "directive", "two-documents", "not-text"],
)
def test_yaml_that_cannot_be_used_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        status_file.load_yaml(text)


def test_a_yaml_list_of_60_mb_is_refused_before_it_is_loaded(command):
    done = command("plan", "--to=zed", "-", stdin="model:\n  a: [" + "a," * 30_000_000 + "]")

    assert done.refused("over 3,000,000 values")


def test_the_few_aliases_that_a_yaml_library_writes_are_read():
    assert status_file.load_yaml("a: &x [18.10]\nb: *x") == {"a": ["18.10"], "b": ["18.10"]}


@pytest.mark.parametrize("blank", ["\n", "\r", " \r\n"], ids=ascii)
def test_very_many_blank_lines_change_nothing(blank):
    assert "its JSON is cut short" in outcome(status_file.parse, JSON[:-1] + blank * 50_000)
    assert status_file.parse(blank * 50_000 + TABLE) == status_file.parse(TABLE)


def test_a_table_of_very_many_columns_is_read():
    heading = "Model  Controller  " + "".join(f"c{n:05}  " for n in range(5000)) + "Version"
    row = "prod   main        " + "x       " * 5000 + "2.9.51"

    assert status_file.parse(f"{heading}\n{row}\n") == JujuStatus((2, 9), (), ())


def test_a_very_long_number_in_json_changes_nothing():
    assert status_file.parse('{"a": ' + "9" * 50_000 + "," + JSON[1:]) == status_file.parse(JSON)


@pytest.mark.parametrize("version", ["2.1.3", "2.2.9", "2.3.9"])
def test_yaml_from_before_juju_2_4_needs_no_controller_section(command, version):
    done = command("plan", "--to", "pike", "--format", "json", "-", stdin=OLD.replace("2.3.9", version))

    assert (done.code, done.json["pins"]) == (0, {"compute": "4.13", "scheduler": "4.3"})


def test_yaml_from_juju_2_4_does():
    assert "`controller` section is missing" in outcome(status_file.parse, OLD.replace("2.3.9", "2.4.0"))


def test_a_cut_in_older_yaml_shows_in_a_relation_that_leads_nowhere():
    cut = OLD[: OLD.index("  kvm:")]

    assert "it lacks the related application 'kvm'" in outcome(status_file.parse, cut)
    assert len(status_file.parse(cut + "application-endpoints:\n  kvm: {}\n").applications) == 1
