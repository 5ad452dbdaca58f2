"""Ask apt about an upgrade that has not begun, and download its packages. The system's Python 3 runs this, as root.

apt is shown the sources as they will be once the principal has set its origin. The machine's own sources stay as they
are, so nothing else can install the new release early. The answer is one line of JSON, which has `fault` on a failure.
"""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time

# The stock charms write the pocket of their origin to this file, and install this keyring for it.
CLOUD_LIST = "cloud-archive.list"
CLOUD_ARCHIVE = "http://ubuntu-cloud.archive.canonical.com/ubuntu"
KEYRING = "ubuntu-cloud-keyring"
# How long to wait for apt's locks, which apt's own timers take now and then.
LOCK_SECONDS = 120
# This much spare room is needed, because dpkg keeps a package's old files until its new ones are unpacked.
SPARE_BYTES = 256 * 10**6
UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}


class Fault(Exception):
    pass


def run(*argv):  # type: (*str) -> subprocess.CompletedProcess
    environment = dict(os.environ, LC_ALL="C", DEBIAN_FRONTEND="noninteractive")
    return subprocess.run(
        argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def setting(name):  # type: (str) -> str
    return run("apt-config", "shell", "value", name).stdout.strip()[len("value='") : -1]


def errors_of(done):  # type: (subprocess.CompletedProcess) -> str
    lines = done.stderr.splitlines()
    told = [line for line in lines if line.startswith("E: ")] or lines[-1:]
    return without_passwords(" ".join(told[:2])) or "apt has exited with %d" % done.returncode


def without_passwords(text):  # type: (str) -> str
    return re.sub(r"://[^/\s]*@", "://", text)


class Apt:
    def __init__(self, source, scratch):  # type: (str, str) -> None
        """Prepare apt's options for `source`, which is a Cloud Archive pocket or a whole `deb` line.

        For Ubuntu's own archive, `source` is empty.
        """
        # The new pocket's index is stored with apt's other indexes, so the principal's own update finds it up to date.
        self._options = ["APT::Get::List-Cleanup=false", "Dir::Cache::pkgcache=", "Dir::Cache::srcpkgcache="]
        self.needs_keyring = False
        if source.startswith("deb "):
            self._add_line(source, scratch)
        elif source:
            self._replace_pocket(source, scratch)

    def _add_line(self, line, scratch):  # type: (str, str) -> None
        """Show apt this `deb` line in addition to the existing sources, as a stock charm would add it."""
        self._show_sources_with("nova-rpc-pin-origin.list", line, scratch)

    def _replace_pocket(self, pocket, scratch):  # type: (str, str) -> None
        """Show apt this pocket in place of the current one, as a stock charm would. The archive's URL is kept."""
        archive, present = None, os.path.join(setting("Dir::Etc::sourceparts/d"), CLOUD_LIST)
        if os.path.exists(present):
            with open(present, errors="replace") as file:
                archive = re.search(r"^deb +((?:\[.*?\] +)?\S+)", file.read(), re.MULTILINE)
        line = "deb %s %s main" % (archive.group(1) if archive else CLOUD_ARCHIVE, pocket)
        self._show_sources_with(CLOUD_LIST, line, scratch)
        self.needs_keyring = not archive

    def _show_sources_with(self, name, line, scratch):  # type: (str, str, str) -> None
        """Show apt the machine's sources, with this one line as the file `name`.

        The other files are linked and not copied, since they may hold passwords.
        """
        for path in glob.glob(os.path.join(setting("Dir::Etc::sourceparts/d"), "*")):
            if os.path.basename(path) != name:
                os.symlink(path, os.path.join(scratch, os.path.basename(path)))
        with open(os.path.join(scratch, name), "x") as file:
            file.write(line + "\n")
        self._options.append("Dir::Etc::sourceparts=" + scratch)

    def ask(self, program, *arguments):  # type: (str, *str) -> subprocess.CompletedProcess
        options = ["--option=" + option for option in self._options]
        deadline = time.time() + LOCK_SECONDS
        while True:
            done = run(program, *(options + list(arguments)))
            if not done.returncode or "Could not get lock" not in done.stderr or time.time() > deadline:
                return done
            time.sleep(2)

    def require(self, program, *arguments):  # type: (str, *str) -> str
        done = self.ask(program, *arguments)
        if done.returncode:
            raise Fault(errors_of(done))
        return done.stdout


def offered(apt, *packages):  # type: (Apt, *str) -> dict
    """Update the package indexes, and return every available version of these packages."""
    if apt.needs_keyring and "ok installed" not in run("dpkg-query", "--status", KEYRING).stdout:
        apt.require("apt-get", "--assume-yes", "--no-remove", "install", KEYRING)
    updated = apt.ask("apt-get", "update")
    if updated.returncode:
        raise Fault(errors_of(updated))
    rows = [line.split("|") for line in apt.require("apt-cache", "madison", *packages).splitlines()]
    versions = {name: [row[1].strip() for row in rows if row[0].strip() == name] for name in packages}
    # apt only warns about an archive that it cannot reach.
    unreached = re.search(r"^W: Failed to fetch .*", updated.stderr, re.MULTILINE)
    return {"versions": versions, "unreached": without_passwords(unreached.group(0)) if unreached else ""}


def resolve(apt):  # type: (Apt) -> dict
    """Return the version of each package that `dist-upgrade` would install, and the names of those it would remove."""
    apt.require("apt-get", "check")
    plan = apt.require("apt-get", "--simulate", "dist-upgrade")
    return {
        "versions": dict(re.findall(r"^Inst ([^\s:]+)\S* (?:\[\S+\] )?\((\S+)", plan, re.MULTILINE)),
        "removed": re.findall(r"^Remv ([^\s:]+)", plan, re.MULTILINE),
    }


def download(apt):  # type: (Apt) -> dict
    """Download the upgrade's packages, and check that there is room to install them.

    apt itself checks only the room for the download, and not for what is unpacked from it.
    """
    told = apt.require("apt-get", "--assume-yes", "--download-only", "dist-upgrade")
    growth = re.search(r"After this operation, ([\d.]+) (\w?)B of additional", told)
    root = setting("Dir")
    needs = [("usr", SPARE_BYTES + (float(growth.group(1)) * UNITS[growth.group(2)] if growth else 0))]
    needs.append(("var", SPARE_BYTES))
    if any(name.startswith("linux-image-") for name in resolve(apt)["versions"]):
        needs.append(("boot", sum(largest(root, "boot/%s-*" % name) for name in ("vmlinuz", "initrd.img"))))
    for folder, size in needs:
        free = shutil.disk_usage(os.path.join(root, folder)).free
        if free < size:
            raise Fault("/%s has %d MB free, and the upgrade needs %d" % (folder, free / 1e6, size / 1e6))
    return {}


def largest(root, pattern):  # type: (str, str) -> int
    return max([0] + [os.path.getsize(path) for path in glob.glob(os.path.join(root, pattern))])


def main(question, source, *arguments):  # type: (str, str, *str) -> None
    work = {each.__name__: each for each in (offered, resolve, download)}[question]
    try:
        with tempfile.TemporaryDirectory(prefix="nova-rpc-pin-") as scratch:
            answer = work(Apt(source, scratch), *arguments)
    except (Fault, OSError) as error:
        answer = {"fault": str(error)}
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
