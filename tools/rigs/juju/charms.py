"""A charm as Juju reads it, from a directory or a packed file."""

from __future__ import annotations

import functools
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jsonschema
import yaml

ARCHITECTURES = ("amd64", "arm64", "ppc64el", "riscv64", "s390x")
_SYSTEMS = ("centos", "genericlinux", "opensuse", "osx", "ubuntu", "windows")


class JujuError(Exception):
    """A request that Juju refuses. The message is what real Juju would print."""


@dataclass(frozen=True)
class Endpoint:
    name: str
    role: str  # One of `provides`, `requires` and `peers`.
    interface: str
    container: bool = False


@dataclass(frozen=True, eq=False)
class Charm:
    path: Path
    metadata: dict[str, Any]
    actions: dict[str, Any]
    options: dict[str, Any]
    bases: tuple[str, ...] = ()  # The supported bases. Only a packed charm lists any.

    @property
    def name(self) -> str:
        return self.metadata["name"]

    @property
    def subordinate(self) -> bool:
        return bool(self.metadata.get("subordinate"))

    @functools.cached_property
    def endpoints(self) -> dict[str, Endpoint]:
        found = {"juju-info": Endpoint("juju-info", "provides", "juju-info")}
        for role in ("provides", "requires", "peers"):
            for name, spec in (self.metadata.get(role) or {}).items():
                found[name] = Endpoint(name, role, spec["interface"], spec.get("scope") == "container")
        return found

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return {key: spec["default"] for key, spec in self.options.items() if spec.get("default") is not None}

    def require_base(self, base: str | None) -> None:
        if base and self.bases and base not in self.bases:
            raise JujuError(f'base "{base}" not supported by charm "{self.name}"')

    def option(self, key: str, value: Any) -> Any:
        """Return the value converted to the option's type."""
        if key not in self.options:
            raise JujuError(f'unknown option "{key}"')
        kind = self.options[key].get("type", "string")
        try:
            if kind == "boolean":
                return {"true": True, "false": False}[str(value).lower()]
            return {"int": int, "float": float}.get(kind, str)(value)
        except (KeyError, ValueError):
            raise JujuError(f'option "{key}" expected {kind}, got "{value}"') from None

    def parameters(self, action: str, given: dict[str, Any]) -> dict[str, Any]:
        """Validate the action's parameters, and return them with the defaults filled in."""
        spec = self.actions[action] or {}
        properties = spec.get("params") or {}
        schema = {key: spec[key] for key in ("required", "additionalProperties") if key in spec}
        for error in jsonschema.Draft4Validator({**schema, "properties": properties}).iter_errors(given):
            raise JujuError(
                f"validation failed: (root){''.join(f'.{p}' for p in error.path)} : {error.message}"
            )
        return {**{key: p["default"] for key, p in properties.items() if "default" in p}, **given}


def load_charm(path: Path) -> Charm:
    if not path.exists():
        raise JujuError(f'no charm was found at "{path}"')
    root = path if path.is_dir() else zipfile.Path(path)
    metadata, actions, config, manifest = (
        _parse(file.read_bytes()) if file.exists() else {}
        for file in (root / f"{name}.yaml" for name in ("metadata", "actions", "config", "manifest"))
    )
    if not metadata:
        raise JujuError(f'"{path}" has no metadata.yaml')
    bases = tuple(map(_base, manifest.get("bases", ())))
    return Charm(path, metadata, actions, config.get("options") or {}, bases)


def _base(entry: dict[str, Any]) -> str:
    """Return a base from the manifest as `name@channel`.

    Like Juju, this rejects the whole charm if the base is unknown. Juju does not accept "all" as an architecture.
    """
    name, channel = entry.get("name"), entry.get("channel")
    unknown = [found for found in entry.get("architectures", ()) if found not in ARCHITECTURES]
    if not name:
        fault = "base without name"
    elif name not in _SYSTEMS:
        fault = f'os "{name}"'
    elif not channel or not isinstance(channel, str):
        fault = "channel"
    elif unknown:
        fault = f'architecture "{unknown[0]}"'
    else:
        return f"{name}@{channel}"
    raise JujuError(f'parsing "manifest.yaml" file: manifest: {fault} not valid')


@functools.lru_cache(maxsize=None)
def _parse(text: bytes) -> dict[str, Any]:
    return yaml.safe_load(text) or {}
