# SPDX-License-Identifier: GPL-2.0-only
"""What `nostall kernel module` refuses before it compiles. tests/lab builds the real module."""

import subprocess
import sys

import pytest

RELEASE = "6.12.1-1-amd64"
VERSION_H = "".join(
    f"#define LINUX_VERSION_{name} {number}\n"
    for name, number in (("MAJOR", 6), ("PATCHLEVEL", 12), ("SUBLEVEL", 1))
)
BUILD = f"root/lib/modules/{RELEASE}/build"
MATCHING = {
    f"{BUILD}/.config": "CONFIG_DM_CRYPT=m\n",
    f"{BUILD}/include/generated/uapi/linux/version.h": VERSION_H,
    f"{BUILD}/include/linux/bio.h": "struct bio;\n",
    "linux/Makefile": "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 1\n",
    "linux/drivers/md/dm-crypt.c": "#include <linux/bio.h>\n",
    "linux/include/linux/bio.h": "struct bio;\n",
}


@pytest.mark.parametrize("given", ["linux", "linux.tar.gz"])
@pytest.mark.parametrize(
    ("change", "status", "complaint"),
    [
        ({f"{BUILD}/.config": "CONFIG_DM_CRYPT=y\n"}, 2, "dm-crypt built in"),
        ({f"{BUILD}/.config": "CONFIG_MD=y\n"}, 2, "has no dm-crypt"),
        ({f"{BUILD}/.config": None}, 2, f"linux-headers-{RELEASE}"),
        ({"linux/Makefile": "all:\n"}, 2, "not Linux source"),
        ({"linux/Makefile": "VERSION = 6\nPATCHLEVEL = 12\nSUBLEVEL = 2\n"}, 1, "is Linux 6.12.2"),
        ({"linux/include/linux/bio.h": "struct other;\n"}, 1, "linux/bio.h is not the kernel's"),
        ({"linux/drivers/md/dm-crypt.c": None}, 1, "has no drivers/md/dm-crypt.c"),
    ],
)
def test_it_refuses_and_keeps_an_earlier_module(change, status, complaint, given, tmp_path):
    for name, text in (MATCHING | change | {"dm-crypt.ko": "earlier"}).items():
        if text:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
    subprocess.run(["tar", "czf", "linux.tar.gz", "linux"], cwd=tmp_path, check=True)
    command = [sys.executable, "-m", "nostall", "kernel", "module", "--root=root"]
    command += [f"--release={RELEASE}", f"--source={given}"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr
    assert (tmp_path / "dm-crypt.ko").read_text() == "earlier"
