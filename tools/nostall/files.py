# SPDX-License-Identifier: GPL-2.0-only
"""Where the project's data and cache live, and how files are written."""

import os
from pathlib import Path


def data_dir() -> Path:
    """The folder with patches/, modules/, sysctl.d/ and Kconfig.fragment."""
    package = Path(__file__).resolve().parent
    installed = package / "data"
    return installed if installed.is_dir() else package.parents[1]


def cache_dir() -> Path:
    if chosen := os.environ.get("NOSTALL_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "nostall"


def write_atomically(path: Path, content: bytes) -> None:
    """Readers, and the next run after a kill, see the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_if_changed(path: Path, content: bytes) -> None:
    """Leave an unchanged file's time alone, so that make does not rebuild from it."""
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)


def last_lines(path: Path, count: int) -> str:
    return "\n".join(path.read_text(errors="replace").splitlines()[-count:])
