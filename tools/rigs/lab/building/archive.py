"""An apt archive like Ubuntu's cloud archive. Its thin packages point at a release's environment."""

from __future__ import annotations

import collections
import hashlib
import tempfile
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from pathlib import Path
from string import Template
from typing import Iterator

from ..system.shell import run
from .cache import cached
from .releases import Release

ARCHIVE = "/srv/archive"
ARCHIVE_URL = f"file:{ARCHIVE}"
TEMPLATES = Path(__file__).parents[1] / "files/packages"
COMMANDS = {"nova": ("nova-manage", "nova-status"), "ironic": ("ironic-dbsync",)}
DAEMONS = {
    "nova": ("nova-api-os-compute", "nova-compute", "nova-conductor", "nova-scheduler"),
    "ironic": ("ironic-api", "ironic-conductor"),
}
FIRST_WITH_RELEASE_FILE = 23  # Wallaby's Nova. From then on the archive has `openstack-release`.
CEILOMETER_BEHIND = 7  # Ceilometer's major version is this much lower than Nova's in the same release.


@dataclass(frozen=True)
class Package:
    release: Release
    name: str
    depends: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)


def build_archive(environments: dict[Release, Path]) -> Path:
    suites = collections.defaultdict(list)
    for release, venv in environments.items():
        suites[release.suite] += _packages(release, venv)
    architecture = run(["dpkg", "--print-architecture"]).strip()

    def build(archive: Path) -> None:
        (archive / "pool").mkdir()
        for codename, packages in suites.items():
            index = "\n".join(_build_deb(package, archive) for package in packages)
            suite, name = archive / "dists" / codename, f"main/binary-{architecture}/Packages"
            (suite / name).parent.mkdir(parents=True)
            (suite / name).write_text(index)
            (suite / "Release").write_text(
                f"Codename: {codename}\nDate: {formatdate(0, usegmt=True)}\nComponents: main\n"
                f"Architectures: {architecture}\n"
                f"SHA256:\n {hashlib.sha256(index.encode()).hexdigest()} {len(index)} {name}\n"
            )

    return cached("archive", [suites, architecture, Path(__file__).read_text()], build)


def _packages(release: Release, venv: Path) -> list[Package]:
    (found,) = venv.glob("lib/python*/site-packages")
    project, code = release.project, f"{release.prefix}/{found.relative_to(venv)}"

    def render(template: str, **values: str) -> str:
        text, python = (TEMPLATES / template).read_text(), f"{release.prefix}/bin/python"
        return Template(text).safe_substitute(values, project=project, python=python, code=code)

    def command(name: str) -> dict[str, str]:
        module = name.partition("-")[2].replace("-", "_")
        return {f"usr/bin/{name}": render("command", name=name, module=module)}

    def daemon(name: str) -> Package:
        configs = {"etc/nova/nova-compute.conf": "[DEFAULT]\n"} if name == "nova-compute" else {}
        options = " ".join(f"--config-file=/{path}" for path in (f"etc/{project}/{project}.conf", *configs))
        # The oldest releases write their guru meditation reports to standard error.
        errors = f"append:/var/lib/nova/reports/{name}" if release.python == "2.7" else "journal"
        unit = render("daemon.service", name=name, options=options, errors=errors)
        files = {
            f"lib/systemd/system/{name}.service": unit,
            "DEBIAN/postinst": render("daemon.postinst", name=name),
        }
        return Package(release, name, f"{project}-common", {**files, **command(name), **configs})

    common = {"DEBIAN/postinst": render("common.postinst", commands=" ".join(COMMANDS[project]))}
    for name in COMMANDS[project]:
        common.update(command(name))
    if project == "nova":
        paste = venv / "etc/nova/api-paste.ini"
        common["etc/nova/api-paste.ini"] = paste.read_text() if paste.exists() else render("api-paste.ini")
    if release.under_apache:
        common["usr/bin/nova-api-wsgi"] = render("wsgi", module="osapi_compute")
        common["usr/bin/nova-metadata-wsgi"] = render("wsgi", module="metadata")
    link = {f"usr/lib/python3/dist-packages/{project}": f"{code}/{project}"}
    return [
        Package(release, f"python3-{project}", links=link),
        Package(release, f"{project}-common", f"python3-{project}", common),
        *map(daemon, DAEMONS[project]),
        *(_beside_nova(release) if project == "nova" else ()),
    ]


def _beside_nova(release: Release) -> Iterator[Package]:
    """Yield the other packages that the stock charms install from a release's archive.

    The Ceilometer agent's service only sleeps.
    """
    if release.major >= FIRST_WITH_RELEASE_FILE:
        codename = f"OPENSTACK_CODENAME={release.name}\n"
        yield Package(release, "openstack-release", files={"etc/openstack-release": codename})
    ceilometer = replace(release, project="ceilometer", version=f"{release.major - CEILOMETER_BEHIND}.0.0")
    name = "ceilometer-agent-compute"
    files = {
        f"lib/systemd/system/{name}.service": (TEMPLATES / f"{name}.service").read_text(),
        "DEBIAN/postinst": Template((TEMPLATES / "daemon.postinst").read_text()).safe_substitute(name=name),
    }
    yield Package(ceilometer, "ceilometer-common", files={"etc/ceilometer/ceilometer.conf": "[DEFAULT]\n"})
    yield Package(ceilometer, "python3-ceilometer")
    yield Package(ceilometer, name, "ceilometer-common", files)


def _build_deb(package: Package, archive: Path) -> str:
    """Put the package in the pool, and return its entry for the index."""
    release = package.release
    control = (
        f"Package: {package.name}\nSource: {release.project}\nVersion: {release.package_version}\n"
        f"Architecture: all\nMaintainer: nova-rpc-pin lab\nDescription: {package.name} for the lab\n"
    )
    if package.depends:
        control += f"Depends: {package.depends} (= {release.package_version})\n"
    deb = archive / f"pool/{package.name}_{release.version}_all.deb"
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory, "tree")
        for name, text in {**package.files, "DEBIAN/control": control}.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_text(text)
            (tree / name).chmod(0o755 if text.startswith("#!") else 0o644)
        for name, target in package.links.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).symlink_to(target)
        run(["dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, deb])
    content = deb.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    return f"{control}Filename: pool/{deb.name}\nSize: {len(content)}\nSHA256: {digest}\n"
