# SPDX-License-Identifier: GPL-2.0-only
"""Files that stand for a host's."""


def plant(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def listing(files):
    """As lsinitramfs -l prints it. A size of 0 stands for a folder."""
    row = "{}rw-r--r--   1 root     root {:8} Dec 29 14:22 {}\n"
    return "".join(row.format("-" if size else "d", size, name) for name, size in files.items())
