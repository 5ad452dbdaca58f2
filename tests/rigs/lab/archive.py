"""An apt archive like Ubuntu's cloud archive. Its thin packages point at a release's environment."""

from __future__ import annotations

import hashlib
import tempfile
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path
from string import Template

from .cache import cached
from .releases import Release
from .shell import run

ARCHIVE = "/srv/archive"
ARCHIVE_URL = f"file:{ARCHIVE}"
TEMPLATES = Path(__file__).parent / "files/packages"


@dataclass(frozen=True)
class Package:
    name: str
    depends: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)


def build_archive(environments: dict[Release, Path]) -> Path:
    suites = {release: _packages(release, venv) for release, venv in environments.items()}
    architecture = run(["dpkg", "--print-architecture"]).strip()

    def build(archive: Path) -> None:
        (archive / "pool").mkdir()
        for release, packages in suites.items():
            index = "\n".join(_build_deb(package, release, archive) for package in packages)
            suite, name = archive / "dists" / release.suite, f"main/binary-{architecture}/Packages"
            (suite / name).parent.mkdir(parents=True)
            (suite / name).write_text(index)
            (suite / "Release").write_text(
                f"Codename: {release.suite}\nDate: {formatdate(0, usegmt=True)}\nComponents: main\n"
                f"Architectures: {architecture}\n"
                f"SHA256:\n {hashlib.sha256(index.encode()).hexdigest()} {len(index)} {name}\n"
            )

    return cached("archive", [suites, architecture, Path(__file__).read_text()], build)


def _packages(release: Release, venv: Path) -> list[Package]:
    (found,) = venv.glob("lib/python*/site-packages")
    code = f"{release.prefix}/{found.relative_to(venv)}"

    def render(template: str, **values: str) -> str:
        text = (TEMPLATES / template).read_text()
        return Template(text).safe_substitute(values, python=f"{release.prefix}/bin/python", code=code)

    def command(name: str) -> dict[str, str]:
        module = name[len("nova-") :].replace("-", "_")
        return {f"usr/bin/{name}": render("command", name=name, module=module)}

    def daemon(name: str, configs: dict[str, str] | None = None) -> Package:
        options = " ".join(f"--config-file=/{path}" for path in ("etc/nova/nova.conf", *(configs or {})))
        files = {
            f"lib/systemd/system/{name}.service": render("daemon.service", name=name, options=options),
            "DEBIAN/postinst": render("daemon.postinst", name=name),
        }
        return Package(name, "nova-common", {**files, **command(name), **(configs or {})})

    common = {
        "DEBIAN/postinst": render("nova-common.postinst"),
        "etc/nova/api-paste.ini": (venv / "etc/nova/api-paste.ini").read_text(),
        "usr/bin/nova-api-wsgi": render("wsgi", module="osapi_compute"),
        "usr/bin/nova-metadata-wsgi": render("wsgi", module="metadata"),
        **command("nova-manage"),
        **command("nova-status"),
    }
    return [
        Package("python3-nova", links={"usr/lib/python3/dist-packages/nova": f"{code}/nova"}),
        Package("nova-common", "python3-nova", common),
        daemon("nova-api-os-compute"),
        daemon("nova-conductor"),
        daemon("nova-scheduler"),
        daemon("nova-compute", {"etc/nova/nova-compute.conf": "[DEFAULT]\ncompute_driver = lab.Driver\n"}),
    ]


def _build_deb(package: Package, release: Release, archive: Path) -> str:
    """Put the package in the pool, and return its entry for the index."""
    control = (
        f"Package: {package.name}\nSource: nova\nVersion: {release.package_version}\nArchitecture: all\n"
        f"Maintainer: nova-rpc-pin lab\nDescription: {package.name} for the lab\n"
    )
    if package.depends:
        control += f"Depends: {package.depends} (= {release.package_version})\n"
    deb = archive / f"pool/{package.name}_{release.nova}_all.deb"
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
