"""The hook tools' command lines. Their rules are in `context`."""

from __future__ import annotations

import json
from typing import Any

import yaml

from rigs.juju.charms import JujuError
from rigs.juju.context import Context

TOOLS = (
    *("action-fail", "action-get", "action-log", "action-set"),
    *("relation-get", "relation-ids", "relation-list", "relation-set"),
    *("status-get", "status-set", "application-version-set"),
    *("config-get", "goal-state", "is-leader", "juju-log"),
)
_WITH_VALUE = ("-r", "--relation", "--format", "--file", "-l", "--log-level")


def call_tool(context: Context, argv: list[str], stdin: str = "") -> str:
    """Run a hook tool and return what it prints. Raise `JujuError` if Juju would refuse the call."""
    flags, words = _split(argv[1:])
    result = _answer(context, argv[0], flags, words, stdin)
    if flags.get("--format") == "json":
        return json.dumps(result) + "\n"
    if result is None:
        return ""
    if isinstance(result, dict):
        return yaml.safe_dump(result)
    return "".join(f"{line}\n" for line in (result if isinstance(result, list) else [result]))


def _split(args: list[str]) -> tuple[dict[str, str], list[str]]:
    flags, words, rest = {}, [], iter(args)
    for arg in rest:
        if arg == "--":
            words.extend(rest)
        elif arg in _WITH_VALUE:
            flags[arg] = next(rest, "")
        elif arg.startswith("--"):
            name, _, value = arg.partition("=")
            flags[name] = value or "true"
        else:
            words.append(arg)
    return flags, words


def _answer(context: Context, tool: str, flags: dict[str, str], words: list[str], stdin: str) -> Any:
    app = flags.get("--app", flags.get("--application", "")).lower() == "true"
    first, second = [*words, "", ""][:2]
    if tool == "relation-ids":
        return [f"{first}:{id_}" for id_ in context.relation_ids(first)]
    if tool.startswith("relation-"):
        return _relation_answer(context, tool, flags, words, stdin, app)
    if tool == "status-get":
        name, message = context.status_get(app)
        status = {"status": name, "message": message, "status-data": {}}
        return {"application-status": {**status, "units": {}}} if app else status
    return {
        "action-fail": lambda: context.action_fail(first),
        "action-get": lambda: _pick(context.action_get(), first),
        "action-log": lambda: context.action_log(" ".join(words)),
        "action-set": lambda: context.action_set(_pairs(words)),
        "application-version-set": lambda: context.application_version_set(first),
        "config-get": lambda: _pick(context.config_get(), first),
        "goal-state": context.goal_state,
        "is-leader": context.is_leader,
        "juju-log": lambda: context.juju_log(
            flags.get("--log-level", flags.get("-l", "INFO")), " ".join(words)
        ),
        "status-set": lambda: context.status_set(first, second, app),
    }[tool]()


def _relation_answer(
    context: Context, tool: str, flags: dict[str, str], words: list[str], stdin: str, app: bool
) -> Any:
    environment = context.environment()
    reference = flags.get("-r") or flags.get("--relation") or environment.get("JUJU_RELATION_ID", "")
    number = reference.rpartition(":")[2]
    if not number.isdigit():
        raise JujuError("no relation id specified")
    if tool == "relation-list":
        return context.relation_app(int(number)) if app else context.relation_list(int(number))
    if tool == "relation-set":
        return context.relation_set(int(number), {**_settings(stdin), **_pairs(words)}, app)
    key, name = [*words, "", ""][:2]
    name = name or environment.get("JUJU_REMOTE_APP" if app else "JUJU_REMOTE_UNIT", "")
    return _pick(context.relation_get(int(number), name, app), key)


def _settings(text: str) -> dict[str, str]:
    try:
        return json.loads(text)
    except ValueError:
        return yaml.safe_load(text) or {}


def _pick(values: dict[str, Any], key: str) -> Any:
    return values if key in ("", "-") else values.get(key)


def _pairs(words: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (word.partition("=") for word in words)}
