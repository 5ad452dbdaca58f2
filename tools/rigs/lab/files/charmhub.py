"""Stands in for Charmhub, with the one call by which Juju deploys and refreshes, and the downloads.

It serves its working directory, whose index.json lists each release to a channel, the newest first.
"""

import json
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Refusal(Exception):
    def __init__(self, code, message, **extra):
        self.error = {"code": code, "message": message, "extra": extra}


def full_name(channel):
    """Return the channel as track/risk. It may be given by its risk alone, or by its track alone."""
    if "/" in channel:
        return channel
    return f"latest/{channel}" if channel in ("stable", "candidate", "beta", "edge") else f"{channel}/stable"


def find(action, context):
    index = json.loads(Path("index.json").read_text())
    wanted = action.get("name") or action.get("id")
    releases = [entry for entry in index if wanted in (entry["charm"]["name"], entry["charm"]["id"])]
    if not releases:
        raise Refusal("name-not-found", "The Charm with the given name was not found in the Store.")
    if action.get("revision") is not None:
        found = [entry for entry in releases if entry["charm"]["revision"] == action["revision"]]
    else:
        channel = full_name(action.get("channel") or context.get("tracking-channel") or "stable")
        found = [entry for entry in releases if entry["channel"] == channel]
        base = action.get("base") or context.get("base")
        if found and base["name"] == "NA":
            bases = {"default-bases": found[0]["charm"]["bases"]}
            raise Refusal("invalid-charm-base", "Instance key has an invalid base.", **bases)
        found = [entry for entry in found if base in entry["charm"]["bases"]]
    if not found:
        others = [
            {"base": b, "channel": entry["channel"]} for entry in releases for b in entry["charm"]["bases"]
        ]
        raise Refusal("revision-not-found", "No revision was found in the Store.", releases=others)
    return found[0]


def result(action, contexts):
    key = action["instance-key"]
    try:
        entry = find(action, next((each for each in contexts if each["instance-key"] == key), {}))
    except Refusal as refusal:
        return {"instance-key": key, "result": "error", "error": refusal.error}
    charm = entry["charm"]
    return {
        "instance-key": key,
        "result": action["action"],
        "id": charm["id"],
        "name": charm["name"],
        "effective-channel": entry["channel"],
        "charm": charm,
    }


class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v2/charms/refresh":
            return self.send_error(404)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        results = [result(action, request.get("context") or []) for action in request["actions"]]
        content = json.dumps({"results": results}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)


ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
