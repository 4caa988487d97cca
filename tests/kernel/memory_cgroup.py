# SPDX-License-Identifier: GPL-2.0-only
"""A memory cgroup that is charged for some sockets, and for nothing else."""

import contextlib
import tempfile
from pathlib import Path

from nostall.process import run


@contextlib.contextmanager
def hierarchy():
    with tempfile.TemporaryDirectory() as root:
        run("mount", "-t", "cgroup2", "none", root)
        try:
            Path(root, "cgroup.subtree_control").write_text("+memory")
            yield Path(root)
        finally:
            run("umount", root)


@contextlib.contextmanager
def created(root):
    """It can go while its sockets, and their memory, live on."""
    folder = Path(tempfile.mkdtemp(dir=root))
    try:
        yield MemoryCgroup(folder)
    finally:
        folder.rmdir()


class MemoryCgroup:
    def __init__(self, folder):
        self.folder = folder

    @contextlib.contextmanager
    def entered(self):
        """A socket stays with the cgroup in which it was made."""
        (self.folder / "cgroup.procs").write_text("0")
        try:
            yield
        finally:
            (self.folder.parent / "cgroup.procs").write_text("0")

    @property
    def used(self):
        """With up to 256 KiB that each CPU has taken in advance."""
        return int((self.folder / "memory.current").read_text())

    def limit(self, size, file="memory.max"):
        (self.folder / file).write_text(str(size))

    def _figure(self, file, name):
        words = (self.folder / file).read_text().split()
        return int(words[words.index(name) + 1])

    @property
    def idle_cache(self):
        return self._figure("memory.stat", "inactive_file")

    @property
    def times_full(self):
        return self._figure("memory.events", "max")
