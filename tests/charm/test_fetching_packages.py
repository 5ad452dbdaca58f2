"""`fetch_packages.py` and what the charm makes of its answers, under the real apt in a root of its own."""

import functools
import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import nova_rpc_pin
from nova_rpc_pin.machine.background import downloads
from nova_rpc_pin.machine.system import paths
from nova_rpc_pin.machine.system.host import Host, HostError
from nova_rpc_pin.openstack.projects import NOVA
from nova_rpc_pin.openstack.releases import BY_NAME

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="It needs apt.")

PROGRAM = Path(nova_rpc_pin.__file__).parent / "programs/fetch_packages.py"
OLD, NEW = "3:28.0.1-0ubuntu1~cloud0", "3:29.0.1-0ubuntu1~cloud0"
POCKET = "jammy-updates/caracal"
COMPUTE = {NOVA: SimpleNamespace(services=[SimpleNamespace(name="nova-compute")])}
CONTENT = b"apt only checks the sum of a package that it does not install"


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Machine(Host):
    """It has Bobcat, from an archive that this test serves."""

    def __init__(self, directory, url):
        self.root, self.archive, self.url = directory / "root", directory / "archive", url
        for folder in ("etc/apt/apt.conf.d", "var/lib/apt/lists", "var/cache/apt/archives", "usr", "boot"):
            (self.root / folder).mkdir(parents=True)
        self.put("apt.conf", f'Dir "{self.root}/"; Dir::State::status "{self.root}/var/lib/dpkg/status";\n')
        self.put("etc/apt/apt.conf.d/local", 'Acquire::http::Proxy "DIRECT"; Acquire::Retries "0";\n')
        self.use(url)
        self.installed()

    def put(self, path, text):
        self.write(str(self.root / path), text)

    def use(self, url):
        line = f"# Ubuntu Cloud Archive\ndeb [trusted=yes] {url} jammy-updates/bobcat main\n"
        self.put("etc/apt/sources.list.d/cloud-archive.list", line)

    def installed(self, wish="install"):
        entries = (
            f"Package: {name}\nStatus: {wish} ok installed\nArchitecture: all\nVersion: {OLD}\n"
            for name in ("python3-nova", "nova-compute")
        )
        self.put("var/lib/dpkg/status", "\n".join(entries))

    def offer(self, packages, suite=POCKET):
        """Each package has its version, and any further lines of its entry."""
        entries = (
            f"Package: {name}\nArchitecture: all\nVersion: {rest}\nFilename: package.deb\n"
            f"Size: {len(CONTENT)}\nSHA256: {hashlib.sha256(CONTENT).hexdigest()}\n"
            for name, rest in packages.items()
        )
        self.write(f"{self.archive}/dists/{suite}/main/binary-all/Packages", "\n".join(entries))
        self.write(f"{self.archive}/dists/{suite}/main/binary-{architecture()}/Packages", "")
        (self.archive / "package.deb").write_bytes(CONTENT)

    def run(self, argv, timeout=30):
        real = {"/usr/bin/python3": sys.executable, paths.FETCH_PACKAGES: str(PROGRAM)}
        return super().run(
            ["env", f"APT_CONFIG={self.root}/apt.conf", *(real.get(w, w) for w in argv)], timeout
        )

    def fetch(self):
        return downloads.fetch(self, COMPUTE, BY_NAME["caracal"], POCKET)

    def downloaded(self):
        return sorted(path.name.partition("_")[0] for path in self.root.glob("var/cache/apt/archives/*.deb"))


@functools.lru_cache(maxsize=None)
def architecture():
    return subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


@pytest.fixture
def machine(tmp_path):
    handler = functools.partial(Quiet, directory=os.fspath(tmp_path / "archive"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        made = Machine(tmp_path, f"http://127.0.0.1:{server.server_port}")
        made.server = server
        yield made
        server.shutdown()


def refusal(machine):
    with pytest.raises(HostError) as caught:
        machine.fetch()
    return str(caught.value)


def test_it_downloads_from_a_private_mirror_that_is_not_yet_among_the_sources(machine):
    machine.offer({"python3-nova": NEW, "nova-compute": NEW}, suite="our-caracal")
    machine.offer({}, suite="jammy-updates/bobcat")

    downloads.fetch(machine, COMPUTE, BY_NAME["caracal"], f"deb [trusted=yes] {machine.url} our-caracal main")

    assert machine.downloaded() == ["nova-compute", "python3-nova"]


def test_it_downloads_from_the_new_pocket_and_the_other_sources_and_changes_no_source(machine):
    machine.offer({"python3-nova": f"{NEW}\nDepends: qemu", "nova-compute": NEW})
    machine.offer({"qemu": "1"}, suite="jammy")
    machine.put("etc/apt/sources.list.d/ubuntu.list", f"deb [trusted=yes] {machine.url} jammy main\n")
    machine.offer({}, suite="jammy-updates/bobcat")

    assert machine.fetch() == "downloaded 3 packages for caracal"

    assert machine.downloaded() == ["nova-compute", "python3-nova", "qemu"]
    assert "Inst " not in machine.run(["apt-get", "--simulate", "dist-upgrade"]).out


@pytest.mark.parametrize(
    "packages, why",
    [
        (None, "E: Failed to fetch"),
        ({"python3-nova": OLD}, "its archives have no python3-nova of caracal"),
        ({"python3-nova": f"{NEW}\nDepends: missing"}, "apt would keep python3-nova back"),
        (
            {"python3-nova": f"{NEW}\nConflicts: nova-compute\nPriority: required"},
            "apt would remove nova-compute",
        ),
    ],
)
def test_an_upgrade_that_would_fail_is_refused_before_any_download(machine, packages, why):
    if packages:
        machine.offer(packages)

    assert why in refusal(machine) and machine.downloaded() == []


def test_a_held_package_is_refused(machine):
    machine.offer({"python3-nova": NEW})
    machine.installed("hold")

    assert "see `apt-mark showhold`" in refusal(machine)


def test_another_source_with_a_later_release_is_refused(machine):
    machine.offer({"python3-nova": NEW})
    machine.offer({"python3-nova": "3:30.0.0-0ubuntu1"}, suite="later")
    machine.put("etc/apt/sources.list", f"deb [trusted=yes] {machine.url} later main\n")

    assert (
        refusal(machine)
        == "apt would install python3-nova 3:30.0.0-0ubuntu1, which does not belong to caracal"
    )


def test_a_dpkg_that_was_interrupted_is_refused(machine):
    machine.offer({"python3-nova": NEW})
    machine.put("var/lib/dpkg/updates/0001", "")

    assert "dpkg was interrupted" in refusal(machine)


def test_a_disk_with_no_room_to_unpack_is_refused(machine):
    kibibytes = shutil.disk_usage(machine.root).free // 1000
    machine.offer({"python3-nova": f"{NEW}\nInstalled-Size: {kibibytes}"})

    assert refusal(machine).startswith("/usr has ")


def test_a_new_kernel_needs_as_much_room_as_an_old_one_takes(machine):
    machine.offer({"python3-nova": f"{NEW}\nDepends: linux-image-6", "linux-image-6": "1"})
    with open(machine.root / "boot/initrd.img-5", "w") as sparse:
        sparse.truncate(2 * shutil.disk_usage(machine.root).free)

    assert refusal(machine).startswith("/boot has ")


def test_an_archive_that_is_down_is_named_without_its_password(machine):
    machine.use(machine.url.replace("://", "://mirror:secret@"))
    machine.server.shutdown()
    machine.server.server_close()

    why = refusal(machine)

    assert "Failed to fetch http://127.0.0.1" in why and "secret" not in why
