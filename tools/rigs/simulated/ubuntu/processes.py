"""What a service loads as it starts. The real oslo.config reads its files."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Mapping, NamedTuple
from unittest import mock

from oslo_config import cfg

from ..releases import RELEASES, Release, Rpc

if TYPE_CHECKING:
    from .machine import Machine

APACHE = "apache2"


@dataclass(frozen=True)
class Process:
    """A service's running process. For apache2 it stands for the WSGI daemons."""

    pid: int
    started: float
    project: str = ""
    # The loaded release. None if the service is not Nova or Ironic, or could not load its code.
    release: Release | None = None
    host: str = ""
    option: str | None = None  # The loaded `[upgrade_levels] compute`, or Ironic's `pin_release_version`.
    cap: Rpc | None = None  # The highest version that a Nova service sends. None if the option is unusable.


class Options(NamedTuple):
    host: str | None
    compute: str | None
    pin_release_version: str | None


def load(machine: Machine, service: str, pid: int, environment: Mapping[str, str]) -> Process | None:
    """Return the process that the service would start as, or None if it cannot start with this configuration."""
    project, now = "nova" if service == APACHE else service.partition("-")[0], machine.world.tick()
    release = machine.apt.installed.get(project)
    if release is None:
        return Process(pid, now)
    named = [f"/etc/{project}/{project}.conf", *["/etc/nova/nova-compute.conf"] * (service == "nova-compute")]
    given = re.search(r'--config-dir=([^"]+)/"', machine.disk.files.get(f"/etc/default/{service}", ""))
    options = _read(
        tuple(machine.disk.files.get(path, "") for path in named),
        tuple(machine.disk.texts(f"{named[0]}.d", ".conf")),
        tuple(machine.disk.texts(given[1], ".conf")) if given else None,
        tuple(sorted(environment.items())),
        wsgi=service == APACHE,
    )
    if options is None:
        return None
    host = options.host or machine.hostname
    if project == "nova":
        return Process(
            pid, now, project, release, host, options.compute, _cap(machine, release, options.compute)
        )
    pin = options.pin_release_version
    return Process(pid, now, project, release, host, pin) if not pin or pin in release.ironic_pins() else None


def _cap(machine: Machine, release: Release, option: str | None) -> Rpc | None:
    if option is None:
        return release.rpc
    if option == "auto":
        return min(release.rpc, machine.databases.lowest_compute_rpc(machine) or release.rpc)
    if option in RELEASES and RELEASES[option].number <= release.number:
        return RELEASES[option].rpc
    number = re.fullmatch(r"(\d)\.(\d+)", option)
    return min(release.rpc, (int(number[1]), int(number[2]))) if number else None


@functools.lru_cache(maxsize=None)
def _read(
    named: tuple[str, ...],
    directory: tuple[str, ...],
    given_directory: tuple[str, ...] | None,
    environment: tuple[tuple[str, str], ...],
    wsgi: bool,
) -> Options | None:
    """Parse the configuration with oslo.config, and return None if it is invalid.

    Each file is passed as its text. If `given_directory` is not None, `--config-dir` is the daemon's only argument.
    """
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, environment, clear=True):
        files = _written(Path(scratch, "named"), named)
        _written(Path(scratch, "beside"), directory)
        arguments = [] if wsgi else [f"--config-file={file}" for file in files]
        if given_directory is not None:
            _written(Path(scratch, "given"), given_directory)
            arguments = [f"--config-dir={scratch}/given"]
        conf = cfg.ConfigOpts()
        conf.register_opts([cfg.StrOpt("host"), cfg.StrOpt("pin_release_version")])
        conf.register_opt(cfg.StrOpt("compute"), "upgrade_levels")
        try:
            conf(arguments, default_config_files=files[:1], default_config_dirs=[f"{scratch}/beside"])
            return Options(conf.host, conf.upgrade_levels.compute, conf.pin_release_version)
        except (cfg.Error, ValueError):
            return None


def _written(directory: Path, texts: tuple[str, ...]) -> list[str]:
    directory.mkdir()
    files = [directory / f"{index:03}.conf" for index in range(len(texts))]
    for file, text in zip(files, texts):
        file.write_bytes(text.encode(errors="surrogateescape"))
    return list(map(str, files))
