"""`--empty-hosts` logs in with openstacksdk, and never shows a password."""

import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nova_rpc_pin.cli.upgrade.emptying.api import NovaApi
from nova_rpc_pin.cli.upgrade.juju.workstation import Workstation
from nova_rpc_pin.cli.upgrade.stops import Stopped
from nova_rpc_pin.errors import InputError

PASSWORD = "s3cret-word"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """openstacksdk reads no file but this one."""
    for name in [name for name in os.environ if name.startswith("OS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    path = tmp_path / "clouds.yaml"
    path.write_text("clouds: {}\n")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(path))
    return path


@pytest.fixture
def keystone():
    """It refuses every password."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.dumps({"error": {"message": "The request you have made requires authentication."}})
            self.send_response(401 if self.command == "POST" else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v3"
        server.shutdown()


@pytest.mark.parametrize(
    "text, cloud, said",
    [
        ("clouds: {}\n", None, "Source an administrator's openrc"),
        ("clouds: {}\n", "absent", "absent was not found"),
        (f"clouds:\n  a:\n    auth:\n      password: '{PASSWORD}\n", "a", "is not YAML"),
        (f"clouds:\n  a:\n\tpassword: {PASSWORD}\n", "a", "is not YAML"),
        (f"- {PASSWORD}\n", "a", "clouds.yaml"),
        (f"clouds:\n  a: {PASSWORD}\n", "a", "clouds.yaml"),
    ],
)
def test_unusable_settings_are_named_without_their_text(settings, text, cloud, said):
    settings.write_text(text)

    with pytest.raises(InputError) as refusal:
        Workstation().openstack(cloud)

    assert said in str(refusal.value) and PASSWORD not in str(refusal.value)


@pytest.mark.parametrize("source", ["variables", "file", "file with a byte order mark and Windows line ends"])
def test_a_wrong_password_stops_the_run_at_once(settings, keystone, monkeypatch, source):
    auth = {
        "auth_url": keystone,
        "username": "admin",
        "password": PASSWORD,
        "project_id": "1",
        "user_domain_id": "1",
    }
    if source == "variables":
        for name, value in auth.items():
            monkeypatch.setenv(f"OS_{name.upper()}", value)
    else:
        text = "clouds:\n  a:\n    auth:\n" + "".join(
            f"      {key}: '{value}'\n" for key, value in auth.items()
        )
        settings.write_bytes((text if source == "file" else "\ufeff" + text.replace("\n", "\r\n")).encode())
        monkeypatch.setenv("OS_CLOUD", "a")
    api = NovaApi(Workstation().openstack(None), lambda: 0)

    with pytest.raises(
        Stopped, match="refuses these credentials: The request you have made requires"
    ) as stop:
        asyncio.run(api.services())

    assert PASSWORD not in str(stop.value)
