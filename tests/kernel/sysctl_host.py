# SPDX-License-Identifier: GPL-2.0-only
"""The guest as a host with no sysctl files, whose values are put back afterwards."""

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from nostall.cli.sysctl.group import sysctl
from nostall.errors import NostallError
from nostall.sysctl import keys
from nostall.sysctl.host import live
from nostall.sysctl.keys import names

FOLDERS = [Path(prefix, "sysctl.d") for prefix in ("/etc", "/run", "/usr/local/lib", "/usr/lib")]
LOCAL = FOLDERS[0]
SYSCTL_CONF = Path("/etc/sysctl.conf")
SNAPSHOTS = Path("/var/lib/nostall")
SYSTEMD = ("/lib/systemd/systemd-sysctl",)
PROCPS = ("/sbin/sysctl", "--system")
TRIXIE = Path(sys.prefix, "trixie")
_LIBRARIES = TRIXIE / "usr/lib/x86_64-linux-gnu"
TRIXIES_SYSTEMD = (
    *(_LIBRARIES / "ld-linux-x86-64.so.2", "--library-path", f"{_LIBRARIES}:{_LIBRARIES}/systemd"),
    TRIXIE / "usr/lib/systemd/systemd-sysctl",
)
VERSION = keys.parse_version(os.uname().release)
libc = ctypes.CDLL(None, use_errno=True)


@functools.cache
def known_paths(_interfaces):
    """The keys that we know, that this kernel has, and that hold a setting."""
    found = {
        path
        for pattern in keys.table(VERSION)
        for path in (names.expand(pattern, live.listing) if "*" in pattern else [pattern])
    }
    return [
        path
        for path, value in sorted(live.read_all(found).items())
        if value is not None and keys.lookup(path).type != "read-only"
    ]


@functools.cache
def descriptor_of(path):
    """Kept open, since under emulation opening every key again takes most of a test's time."""
    return os.open(f"/proc/sys/{path}", os.O_RDONLY)


def values_of(paths):
    return {
        path: os.pread(descriptor_of(path), 255, 0)[:-1]
        .decode(errors="surrogateescape")
        .replace("\t", " ")
        for path in paths
    }


def put_back(saved, found=None):
    for _ in range(5):
        wrong = [path for path, now in (found or values_of(saved)).items() if now != saved[path]]
        found = None
        if not wrong:
            return
        for path in sorted(wrong, key=lambda path: bool(keys.interface_of(path))):
            with contextlib.suppress(OSError):
                live.write(path, saved[path])
    stuck = {path: (live.read(path), saved[path]) for path in wrong}
    raise AssertionError(f"could not put back {stuck}")


def remove_files():
    SYSCTL_CONF.unlink(missing_ok=True)
    for entry in (entry for folder in (*FOLDERS, SNAPSHOTS) for entry in folder.iterdir()):
        shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()


@contextlib.contextmanager
def blank_host():
    """Yield the values of the known keys."""
    before = values_of(known_paths(live.listing("net/ipv4/conf")))
    with contextlib.ExitStack() as undo:
        for folder in (*FOLDERS, SNAPSHOTS, Path("/etc/tuned")):
            folder.mkdir(parents=True, exist_ok=True)
            assert libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, b"mode=755") == 0
            undo.callback(libc.umount, bytes(folder))
        SYSCTL_CONF.unlink(missing_ok=True)  # from the guest's own view of the host's files
        undo.callback(SYSCTL_CONF.unlink, missing_ok=True)
        undo.callback(put_back, before)
        yield before


def load(loader):
    return subprocess.run(loader, capture_output=True).returncode


def nostall(*arguments):
    """Run `nostall sysctl` in this process, since starting Python in the guest is slow."""
    result = CliRunner().invoke(sysctl, [str(word) for word in arguments])
    if isinstance(result.exception, NostallError):
        return result.exception.exit_status, f"{result.output}{result.exception}"
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    return result.exit_code, result.output
