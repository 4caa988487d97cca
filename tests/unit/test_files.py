# SPDX-License-Identifier: GPL-2.0-only
"""Whatever replaces a file keeps what the old one had."""

import os
import struct

import pytest

from nostall import files, paths
from nostall.kernel import writing
from nostall.sysctl.files import disk

ACL = "system.posix_acl_access"
# As the kernel stores `u::rw,u:12345:r,g::-,m::r,o::-`.
ONE_READER = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in ((1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1))
)
WRITERS = {
    "a user's path": paths.write,
    "a sysctl file": lambda file, new: disk.write(file, disk.read(file)._replace(content=new)),
    "a kernel's source": lambda file, new: writing.write_all({file: new}),
}


def set_attribute(file, name, value):
    try:
        os.setxattr(file, name, value)
    except OSError as error:
        pytest.skip(f"this file system takes no {name}: {error.strerror}")


@pytest.fixture(params=WRITERS)
def write(request):
    return WRITERS[request.param]


@pytest.mark.parametrize(("name", "value"), [("user.note", b"kept"), (ACL, ONE_READER)])
def test_mode_owner_and_attributes_stay(write, name, value, tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1, 2)
    set_attribute(file, name, value)
    before = file.stat()
    write(file, b"new")
    after = file.stat()
    assert (file.read_bytes(), os.getxattr(file, name)) == (b"new", value)
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)
    assert list(tmp_path.iterdir()) == [file]


def test_a_folders_default_acl_lets_no_new_reader_in(write, tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    set_attribute(tmp_path, "system.posix_acl_default", ONE_READER)
    write(file, b"new")
    assert ACL not in os.listxattr(file)


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        files.write_atomically(tmp_path / "folder", b"new")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
