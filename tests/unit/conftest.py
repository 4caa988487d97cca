# SPDX-License-Identifier: GPL-2.0-only
import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from nostall import resources
from nostall.files import data_dir


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NOSTALL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def device(tmp_path):
    """Make a node like /dev/null or /dev/full, so that a bug cannot replace the real one."""

    def make(name):
        node = tmp_path / name
        try:
            os.mknod(node, stat.S_IFCHR | 0o666, os.makedev(1, {"null": 3, "full": 7}[name]))
            node.open("wb").close()
        except PermissionError:
            pytest.skip("device nodes cannot be made and used here")
        return node

    return make


@pytest.fixture
def kernel_source(tmp_path):
    """The smallest tree that passes for Linux 6.12."""
    tree = tmp_path / "linux-6.12"
    tree.mkdir()
    (tree / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 1\n")
    for name in ("a.c", "b.c"):
        (tree / name).write_text("one\ntwo\nthree\n")
    return tree


@pytest.fixture
def own_source(tmp_path, monkeypatch):
    """Put made-up patches in the place of ours: "tcp" edits a.c, and "dm-crypt" b.c. No aesni.

    Returns a function that writes, or rewrites, a patch.
    """
    data = tmp_path / "data"
    shutil.copytree(
        data_dir() / "patches", data / "patches", ignore=shutil.ignore_patterns("source", "*.patch")
    )
    for name in ("modules", "Kconfig.fragment"):
        (data / name).symlink_to(data_dir() / name)
    monkeypatch.setattr(resources, "shipped", lambda: data)
    monkeypatch.setattr("nostall.cli.kernel.ON_REQUEST", ())
    manifest = data / "patches/series.toml"
    aesni = r'(?m)^\[features.aesni\]\n(.+\n)+|, "aesni"|, aesni = "\w+"'
    manifest.write_text(re.sub(aesni, "", manifest.read_text()))

    def write(name, hooks="", files=None):
        feature, _, slug = name.partition("/")
        folder = data / "patches/source" / name
        shutil.rmtree(folder, ignore_errors=True)
        message = f"Date: Fri, 25 Dec 2026 12:00:{slug[:2]} +0000\n"
        message += f"Subject: {feature}: {slug[3:]}\n\nWhy.\n"
        contents = {f"files/{path}": text for path, text in (files or {}).items()}
        for path, text in {"message": message, "hooks": hooks, **contents}.items():
            if text:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
        return folder

    write("tcp/01-slice", "--- a.c\n@@ middle\n one\n-two\n+sliced\n three\n")
    write("dm-crypt/01-inline", "--- b.c\n@@ middle\n one\n-two\n+inline\n three\n")
    return write


@pytest.fixture
def saved_result():
    """Load a real result from results/. Those must open for ever."""
    from nostall_bench import result  # not at the top, which Python 3.9 reads too

    return lambda name: result.load(Path(__file__).with_name("results") / f"{name}-format-1.json")


@pytest.fixture
def as_file(tmp_path):
    def write(document, name="result.json"):
        content = document if isinstance(document, bytes) else json.dumps(document).encode()
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


@pytest.fixture
def shown(as_file, capsys):
    """What `nostall report` prints of a document, on one line."""
    from nostall_bench.report import terminal, views

    def show(document):
        terminal.show(views.load(as_file(document)))
        return " ".join(capsys.readouterr().out.split())

    return show
