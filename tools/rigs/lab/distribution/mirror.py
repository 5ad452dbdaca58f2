"""What is fetched from the host's mirror of Debian: a root file system, and archives for machines with no network."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Callable, Sequence

from ..building.cache import cached
from ..building.image import APT_SETTINGS, UNWANTED_UNITS
from ..system import host
from ..system.sandbox import Sandbox
from ..system.shell import run

DEBIAN_12, DEBIAN_13 = "bookworm", "trixie"
STATUS = "var/lib/dpkg/status"
# nova-common brings the code and no daemon. The last two are slow to install, and every compute needs them.
PACKAGES = "systemd,systemd-sysv,dbus,procps,nova-common,dpkg-dev,qemu-utils"
DPKG_OPTIONS = [
    "force-unsafe-io",
    *(f"path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
]


def root(box: Sandbox, say: Callable[[str], None]) -> Path:
    """Return a root file system of Debian 12 with Nova's code.

    It has none of the lab's servers, which a distribution upgrade would have to replace too.
    """

    def build(root: Path) -> None:
        say("Building a root file system with Debian 12's Nova (once)")
        box.run_online(
            [
                *("mmdebstrap", "--mode=root", "--variant=apt", f"--include={PACKAGES}"),
                *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
                *(f"--aptopt={option}" for option in host.apt_options()),
                *(DEBIAN_12, root, *_sources(DEBIAN_12)),
            ]
        )
        root.chmod(0o755)
        for unit in UNWANTED_UNITS:
            (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
        (root / "etc/resolv.conf").unlink(missing_ok=True)
        (root / "etc/apt/sources.list").write_text("")
        (root / "etc/apt/apt.conf.d/99mmdebstrap").write_text(APT_SETTINGS)

    return cached("debian-root", [DEBIAN_12, PACKAGES, DPKG_OPTIONS, UNWANTED_UNITS, APT_SETTINGS], build)


def archive(box: Sandbox, suite: str, status: str, request: Sequence[str]) -> Path:
    """Return a flat archive of what `apt-get <request>` downloads from a suite, on a machine with this dpkg status."""

    def build(archive: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as scratch:
            apt = _private_apt(Path(scratch), suite, status)
            box.run_online([*apt, "update", "--error-on=any"])
            box.run_online([*apt, "--download-only", "--assume-yes", "--no-install-recommends", *request])
            for deb in Path(scratch, "archives").glob("*.deb"):
                # apt spells an epoch with a per cent sign, which it would take for quoting in an index.
                shutil.move(str(deb), archive / deb.name.replace("%", "_"))
        (archive / "Packages").write_text("\n".join(map(_index_entry, sorted(archive.glob("*.deb")))))

    return cached(f"debian-{suite}", [status, request], build)


def _sources(suite: str) -> list[str]:
    return [line.replace(f" {host.codename()} ", f" {suite} ") for line in host.apt_sources()]


def _private_apt(directory: Path, suite: str, status: str) -> list[str]:
    """Return an apt-get command that uses the host's keys and mirror settings, but none of the host's apt state."""
    for name in ("lists/partial", "archives/partial", "empty"):
        (directory / name).mkdir(parents=True)
    places = {
        "State": "",
        "State::status": "status",
        "Cache": "",
        "Etc::sourcelist": "sources.list",
        "Etc::sourceparts": "empty",
        "Etc::parts": "empty",
        "Etc::preferencesparts": "empty",
    }
    settings = [
        *(f'Dir::{name} "{directory / place}";' for name, place in places.items()),
        'Acquire::Languages "none";',
        *host.apt_options(),
    ]
    (directory / "apt.conf").write_text("\n".join([*settings, ""]))
    (directory / "sources.list").write_text("\n".join([*_sources(suite), ""]))
    (directory / "status").write_text(status)
    return ["env", f"APT_CONFIG={directory}/apt.conf", "apt-get"]


def _index_entry(deb: Path) -> str:
    content = deb.read_bytes()
    control, digest = run(["dpkg-deb", "--field", deb]), hashlib.sha256(content).hexdigest()
    return f"{control}Filename: ./{deb.name}\nSize: {len(content)}\nSHA256: {digest}\n"
