# SPDX-License-Identifier: GPL-2.0-only
"""What the packages repeat stays true. tests/lab builds and installs them."""

import re
from pathlib import Path

import click
import tomllib

from nostall.cli.main import COMMANDS, nostall
from nostall.kernel import manifest

ROOT = Path(__file__).parents[3]


def test_every_package_has_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (ROOT / "debian/changelog").read_text().startswith(f"nostall ({version}) ")
    assert f'PACKAGE_VERSION="{version}"' in (ROOT / "modules/xtsproxy/dkms.conf").read_text()
    assert f'"nostall {version}"' in (ROOT / "docs/nostall.1").read_text()
    assert re.findall(r"(?m)^## (\d.*)", (ROOT / "CHANGELOG.md").read_text())[0] == version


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
        if isinstance(group := nostall.get_command(None, name), click.Group):
            for subcommand in group.list_commands(None):
                assert f"nostall {name} {subcommand}" in page


def test_every_link_in_the_manual_leads_to_a_page_and_its_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (file or page.name)).read_text()
            headings = re.findall(r"(?m)^#+ (.*)", text.lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), page
