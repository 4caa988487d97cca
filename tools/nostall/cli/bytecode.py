# SPDX-License-Identifier: GPL-2.0-only
"""Importing from nostall.pyz, with its bytecode kept in the user's cache.

Python keeps none for a zip, and the file itself cannot carry any: it serves every version.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import stat
import sys
import zipimport
from importlib.util import MAGIC_NUMBER, source_hash
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from nostall import files

_PRIVATE = files.Metadata(mode=0o600)


def _only_we_write(status: os.stat_result, *, sticky_will_do: bool = False) -> bool:
    """Root aside. An ACL that lets anyone else write shows among the group's bits."""
    shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    guarded = sticky_will_do and status.st_mode & stat.S_ISVTX
    return status.st_uid in (0, os.geteuid()) and bool(guarded or not shared)


def _private_cache() -> Path | None:
    """None if another user could change it, or put another folder in its place."""
    with contextlib.suppress(OSError, RuntimeError, KeyError):  # those two if there is no home
        cache = files.cache_dir() / "bytecode"
        for folder in (*reversed(cache.parents), cache):
            # A home that does not exist is not ours to make.
            if folder in (cache, *list(cache.parents)[:2]) and not sys.dont_write_bytecode:
                folder.mkdir(0o700, exist_ok=True)
            status = folder.lstat()
            if not _only_we_write(status, sticky_will_do=folder != cache):
                return None
        return cache
    return None


class Importer(zipimport.zipimporter):
    cache: Path | None = None

    def get_filename(self, fullname: str) -> str:
        # zipimport's own compiles the module to learn this.
        ending = "/__init__.py" if self.is_package(fullname) else ".py"
        return f"{self.archive}/{self.prefix}{fullname.rpartition('.')[2]}{ending}"

    def create_module(self, spec: object) -> None:
        """Python 3.9 calls `exec_module` only if this exists too."""

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), module.__dict__)

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(name := self.get_filename(fullname))
        if not self.cache:
            return compile(source, name, "exec", dont_inherit=True)
        file = self.cache / f"{fullname}.{sys.implementation.cache_tag}"

        def sealed(code: bytes) -> bytes:
            """The hash tells both a stale file and a damaged one."""
            inputs = MAGIC_NUMBER + os.fsencode(f"{sys.flags.optimize}{name}\0") + source
            return source_hash(inputs + code) + code

        with contextlib.suppress(OSError), file.open("rb") as kept:
            content = kept.read()
            if _only_we_write(os.fstat(kept.fileno())) and content == sealed(content[8:]):
                loaded: CodeType = marshal.loads(content[8:])
                return loaded
        code = compile(source, name, "exec", dont_inherit=True)
        if not sys.dont_write_bytecode:
            with contextlib.suppress(OSError), files.beside(file) as partial:
                files.create(partial, sealed(marshal.dumps(code)), _PRIVATE)
                partial.replace(file)
        return code


def install(archive: str) -> None:
    """Any other zip on the path is left to Python."""

    def importer(path: str) -> Any:  # the types of 3.9 ask a finder for methods that it never calls
        if not f"{path}/".startswith(f"{archive}/"):
            raise ImportError
        return Importer(path)

    Importer.cache = _private_cache()
    sys.path_hooks.insert(0, importer)
    for folder in ("", "/nostall", "/nostall/cli"):
        sys.path_importer_cache.pop(archive + folder, None)
