# SPDX-License-Identifier: GPL-2.0-only
"""What the packages repeat stays true. tests/lab builds and installs them."""

import re
from pathlib import Path

import tomllib

from nostall.cli.main import COMMANDS, nostall
from nostall.kernel import manifest

ROOT = Path(__file__).parents[2]


def test_every_package_has_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (ROOT / "debian/changelog").read_text().startswith(f"nostall ({version}) ")
    assert f'PACKAGE_VERSION="{version}"' in (ROOT / "modules/xtsproxy/dkms.conf").read_text()


def test_dkms_builds_for_the_shipped_series_alone():
    settings = (ROOT / "modules/xtsproxy/dkms.conf").read_text()
    (pattern,) = re.findall(r'BUILD_EXCLUSIVE_KERNEL="(.*)"', settings)
    candidates = [f"{major}.{minor}" for major in (5, 6, 7) for minor in range(20)]
    assert [name for name in candidates if re.match(pattern, f"{name}.0-1-amd64")] == [
        name for name, series in manifest.load().series.items() if "dm-crypt" in series.features
    ]


def test_the_manual_page_names_every_command():
    page = (ROOT / "docs/nostall.1").read_text()
    for name in COMMANDS:
        assert f"nostall {name}" in page
    for name in ("crypt", "kernel", "sysctl", "vm"):
        for subcommand in nostall.get_command(None, name).commands:
            assert f"nostall {name} {subcommand}" in page
