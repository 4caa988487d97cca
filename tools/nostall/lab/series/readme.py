# SPDX-License-Identifier: GPL-2.0-only
"""The README's table of kernels, from the manifest."""

import re
from pathlib import Path

from nostall.files import data_dir
from nostall.kernel import manifest

TABLE = re.compile(r"(?m)^\| Debian's release \|.*\n(?:\|.*\n)*")


def table() -> str:
    known = manifest.load()
    rows = [["Debian's release", "From", *(feature.title for feature in known.features.values())]]
    rows += [
        [name, release.origin, *(release.levels.get(feature, "no") for feature in known.features)]
        for name, release in known.releases.items()
    ]
    heading, *lines = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([heading, "|---" * len(rows[0]), "|\n", *lines])


def stale_readme() -> dict[Path, bytes]:
    """The README as it should be, if it is not. An installed package has none."""
    readme = data_dir() / "README.md"
    text = readme.read_text() if readme.exists() else ""
    wanted = TABLE.sub(lambda _: table(), text)
    return {readme: wanted.encode()} if wanted != text else {}
