# SPDX-License-Identifier: GPL-2.0-only
"""Rewrite sysctl/keys/catalogue.json from the newest of Debian's images of each series."""

import json
import tempfile
from pathlib import Path

import click

from nostall import process, resources
from nostall.files import cache_dir, write_if_changed
from nostall.lab.apt import Apt
from nostall.lab.catalogue import booting, images, merging

# Oldest first.
SUITES = {
    "5.10": "bullseye-security",
    "6.1": "bookworm-security",
    "6.12": "trixie-security",
    "6.18": "trixie-backports",
    "7.3": "trixie-backports",
}


def image_of(series: str, cache: Path) -> Path:
    """The one in the cache, if there is one."""
    if found := sorted(cache.glob(f"{series}.*")):
        return found[-1]
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        apt = Apt(Path(scratch), cache / "download.log", SUITES[series])
        apt.update()
        package, release = images.offered(apt, series)
        images.unpack(apt, package, cache / release)
    return cache / release


@click.command()
def main() -> None:
    """Boot Debian's kernels with their modules loaded, and rewrite the catalogue of keys."""
    (cache := cache_dir() / "catalogue").mkdir(parents=True, exist_ok=True)
    folders = [image_of(series, cache) for series in SUITES]
    kernels = [
        merging.Seen(
            folder.name,
            brought_by=json.loads((folder / "modules.json").read_text()),
            **booting.observe(folder),
        )
        for folder in folders
    ]
    vary = merging.varying(kernels[-1].keys, booting.observe(folders[-1], booting.OTHER)["keys"])
    path = resources.on_disk(resources.packaged("nostall.sysctl.keys", "catalogue.json"))
    write_if_changed(path, merging.catalogue(kernels, vary).encode())
    click.echo(path)


if __name__ == "__main__":
    process.run_program(main)
