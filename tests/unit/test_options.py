"""The charm's options."""

import pytest

from nova_rpc_pin.protocol.options import Options, batch_of
from nova_rpc_pin.protocol.order import Exclusion, Order


@pytest.mark.parametrize(
    "size, computes, batch",
    [("10%", 300, 30), ("10%", 19, 1), ("10%", 3, 1), (" 50 % ", 4, 2), (30, 300, 30)],
)
def test_a_batch(size, computes, batch):
    policy = Options.parse({"batch-size": size})

    assert batch_of(policy.batch_size, computes) == batch and not policy.faults


@pytest.mark.parametrize(
    "option, value",
    [
        *(("batch-size", value) for value in ("", "0", "0%", "101%", "-1", "1.5", "\u0663")),
        *(("max-share", value) for value in ("", "0%", "101%", "half")),
        *(("health-timeout", value) for value in (9, 86401, -5)),
        *(("excluded-hosts", value) for value in ("a/b", "$(true)", "-rf", "a\x1bb")),
        pytest.param("excluded-hosts", " ".join(f"h{n}" for n in range(201)), id="too-many"),
    ],
)
def test_an_invalid_option_is_named_in_one_line(option, value):
    (fault,) = Options.parse({option: value}).faults

    assert str(fault).startswith(f"{option}: ") and str(fault).isprintable()


@pytest.mark.parametrize("text", ["a/1,Node2", "a/1* node2\n", "['a/1', 'node2']", "node2;a/1,,a/1"])
def test_hosts_as_people_list_them(text):
    assert Options.parse({"excluded-hosts": text}).excluded == ("a/1", "node2")


@pytest.mark.parametrize("host, excluded", [("node2", True), ("Node2.maas", True), ("node20", False)])
def test_a_host_may_be_excluded_without_its_domain(host, excluded):
    assert bool(Order(excluded=(Exclusion("node2", 7),)).exclusion(host)) == excluded
