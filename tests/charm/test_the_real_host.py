"""The real `Host`, on a temporary directory, children of this process and a server of this test's own."""

import contextlib
import http.server
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time

import pytest

from nova_rpc_pin.conf.parser import MAX_BYTES
from nova_rpc_pin.machine.system.host import Host, HostError

host = Host()


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "nova.conf"
    path.write_bytes(b"[DEFAULT]\r\n# caf\xe9")
    return path


def test_a_write_keeps_every_byte_and_the_mode(file):
    file.chmod(0o640)

    host.write(str(file), host.read(str(file)) + "!")

    assert file.read_bytes() == b"[DEFAULT]\r\n# caf\xe9!" and file.stat().st_mode & 0o7777 == 0o640


def test_a_write_keeps_the_owner(file):
    owner = (1234, 1234) if os.getuid() == 0 else (os.getuid(), max([os.getgid(), *os.getgroups()]))
    os.chown(file, *owner)

    host.write(str(file), "new")

    assert (file.stat().st_uid, file.stat().st_gid) == owner


def test_a_write_goes_through_a_symlink(file):
    link = file.with_name("link")
    link.symlink_to(file.name)

    host.write(str(link), "new")

    assert link.is_symlink() and file.read_text() == "new"


def test_a_reader_never_sees_half_a_write(file):
    before = file.read_bytes()

    with file.open("rb") as reader:
        host.write(str(file), "new")
        assert reader.read() == before


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(HostError, match="No space left"):
        host.write(str(file), "new")

    assert file.read_bytes() == before and list(file.parent.iterdir()) == [file]


def test_services_can_read_a_new_file_whatever_the_umask(tmp_path):
    path, umask = tmp_path / "nova.conf.d" / "pin.conf", os.umask(0o077)
    try:
        host.write(str(path), "new")
    finally:
        os.umask(umask)

    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o755, 0o644]


def test_a_missing_file_is_none_and_an_unreadable_one_an_error(file):
    assert host.read(f"{file}.missing") is None and host.read(f"{file}/below") is None
    with pytest.raises(HostError, match="Is a directory"):
        host.read(str(file.parent))
    os.truncate(file, MAX_BYTES + 1)
    with pytest.raises(HostError, match="Over the limit"):
        host.read(str(file))


def test_the_kernels_own_files_can_be_read():
    assert host.read("/proc/sys/kernel/hostname").strip() == socket.gethostname()


def test_remove_spares_a_directory_that_holds_something(file):
    host.remove(str(file.parent))
    assert host.names(str(file.parent)) == [file.name]

    for path in file, file, file.parent:
        host.remove(str(path))
    assert host.modified(str(file.parent)) is None


def test_a_command_gives_its_code_and_output_but_never_its_stderr(capfd):
    assert host.run(["sh", "-c", 'printf %s "$0"; echo secret >&2; exit 3', "$(true) x"]) == (3, "$(true) x")
    assert capfd.readouterr().err == ""


def test_a_command_that_hangs_or_is_missing_is_an_error(tmp_path):
    with pytest.raises(HostError, match="sleep did not finish"):
        host.run(["sleep", "600"], 0.05)
    with pytest.raises(HostError, match="No such file"):
        host.run([str(tmp_path / "missing")])


def test_a_family_is_a_process_and_its_children():
    program = (
        "import os; child = os.fork(); child and print(child, flush=True); os.read(0, 1); child and os.wait()"
    )
    before, pipes = time.time(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-IS", "-c", program], **pipes) as parent:
        child = int(parent.stdout.readline())
        family = host.family(parent.pid)

    assert [(each.pid, each.title) for each in family] == [
        (parent.pid, sys.executable),
        (child, sys.executable),
    ]
    assert before - 1 <= family[0].started <= time.time() + 1 and host.family(parent.pid) == []


@pytest.mark.parametrize("on_signal, timeout, replaced", [("SIG_DFL", 30, True), ("SIG_IGN", 0.3, False)])
def test_retire_tells_whether_a_child_was_replaced(on_signal, timeout, replaced):
    program = f"""
import os, signal
signal.signal(signal.SIGUSR1, signal.{on_signal})
while os.fork():
    if not os.wait()[1]:
        os._exit(0)
os.write(1, b"up\\n")
os.read(0, 1)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-IS", "-c", program], **pipes) as parent:
        parent.stdout.readline()
        _, child = host.family(parent.pid)

        assert host.retire(parent.pid, [child], timeout) == replaced

        _, successor = host.family(parent.pid)
        assert (successor.pid != child.pid) == replaced


@pytest.fixture(scope="module")
def url():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(int(self.path[1:]))
            self.end_headers()
            self.wfile.write(b"{}")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def mute_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_get_gives_the_status_and_ignores_a_proxy(url, mute_url, monkeypatch):
    monkeypatch.setenv("http_proxy", mute_url)
    monkeypatch.setenv("no_proxy", "")

    assert host.get(f"{url}/200", 10) == (200, "{}") and host.get(f"{url}/500", 10).code == 500


def test_a_server_that_listens_and_never_answers_is_an_error(mute_url):
    with pytest.raises(HostError, match="does not answer"):
        host.get(mute_url, 0.05)


@pytest.fixture
def unit_state(tmp_path, monkeypatch):
    """Where the host looks for nova-compute/0's state, moved into the temporary directory."""
    real, path = "/var/lib/juju/agents/unit-nova-compute-0/charm/.unit-state.db", tmp_path / "state.db"
    exists, connect = os.path.exists, sqlite3.connect
    monkeypatch.setattr(os.path, "exists", lambda name: exists(path if name == real else name))
    monkeypatch.setattr(sqlite3, "connect", lambda name, **how: connect(name.replace(real, str(path)), **how))
    return path


@pytest.mark.parametrize(
    "script, paused",
    [
        ("CREATE TABLE kv (key, data); INSERT INTO kv VALUES ('unit-paused', 'true')", True),
        ("CREATE TABLE kv (key, data); INSERT INTO kv VALUES ('unit-paused', 'false')", False),
        ("CREATE TABLE kv (key, data)", False),
        ("CREATE TABLE snapshot (handle, data)", False),
    ],
)
def test_the_principals_own_pause_flag(unit_state, script, paused):
    with contextlib.closing(sqlite3.connect(str(unit_state))) as store:
        store.executescript(script)

    assert host.principal_paused("nova-compute/0") == paused


def test_a_principal_with_no_state_is_not_paused_and_damaged_state_is_an_error(unit_state):
    assert not host.principal_paused("nova-compute/0") and not unit_state.exists()

    unit_state.write_text("no database" * 100)
    with pytest.raises(HostError, match="cannot tell whether nova-compute/0 is paused"):
        host.principal_paused("nova-compute/0")


def test_charmhelpers_gets_distutils_from_the_setuptools_that_we_carry(tmp_path, monkeypatch):
    """Python has none of its own from 3.12 on, and the machine need not have setuptools."""
    bare_python, charmhelpers = tmp_path / "python", tmp_path / "charmhelpers"
    bare_python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare_python.chmod(0o755)
    (charmhelpers / "core").mkdir(parents=True)
    (charmhelpers / "__init__.py").touch()
    (charmhelpers / "core/host.py").write_text(
        "import distutils.version\nservice_pause = lambda name: open(name, 'w').write(distutils.__file__)"
    )
    monkeypatch.setattr(sys, "executable", str(bare_python))
    monkeypatch.syspath_prepend(tmp_path)

    host.pause_service(str(tmp_path / "answer"))

    assert "setuptools" in (tmp_path / "answer").read_text()


def test_a_command_gets_the_hooks_environment_without_the_charms_libraries(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/charm/venv")
    monkeypatch.setenv("JUJU_CONTEXT_ID", "7")

    assert host.run(["sh", "-c", 'echo "${PYTHONPATH-unset} $JUJU_CONTEXT_ID"']).out == "unset 7\n"
