# SPDX-License-Identifier: GPL-2.0-only
"""Build nostall.pyz and its checksum. The same sources give the same bytes on any machine."""

import argparse
import configparser
import hashlib
import io
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REQUIREMENTS = ROOT / "scripts/dist-requirements.txt"
WHEELS = ROOT / "build/wheels"
NAME = "nostall.pyz"
_LITTER = re.compile(r"/\.|/__pycache__/|(~|\.orig|\.rej)$")

# Any Python can parse this, and so can say what is wrong.
MAIN = b"""\
import sys

if sys.version_info < (3, 9):
    sys.stderr.write("nostall: this needs Python 3.9 or later: run it with python3.9\\n")
    sys.exit(2)
from nostall.cli import bytecode

bytecode.install(sys.path[0])
import nostall.__main__
"""


def own_files() -> Iterator[tuple[str, bytes]]:
    """What the wheel has, less the code that is not held to Python 3.9."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    mypy = configparser.ConfigParser()
    mypy.read(ROOT / "mypy-host.ini")
    left_out = re.compile(mypy["mypy"]["exclude"])
    data = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for source, place in {"tools/nostall": "nostall", **data}.items():
        for file in (ROOT / source, *(ROOT / source).rglob("*")):
            name = Path(place, file.relative_to(ROOT / source)).as_posix()
            if file.is_file() and not _LITTER.search(name) and not left_out.search(f"/{name}"):
                yield name, file.read_bytes()
    version = project["project"]["version"]
    metadata = f"Metadata-Version: 2.1\nName: nostall\nVersion: {version}\n"
    yield f"nostall-{version}.dist-info/METADATA", metadata.encode()
    yield f"nostall-{version}.dist-info/LICENSE", (ROOT / "LICENSE").read_bytes()
    yield "__main__.py", MAIN


def dependencies() -> Iterator[tuple[str, bytes]]:
    """Whole wheels, so that each one's licence comes along."""
    digests = re.findall(r"--hash=sha256:(\w+)", REQUIREMENTS.read_text())
    if set(digests) - _wheels().keys():
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        download += ["--only-binary=:all:", "--platform=any", "--implementation=py"]
        download += ["--python-version=3.9", f"--requirement={REQUIREMENTS}", f"--dest={WHEELS}"]
        if subprocess.run(download).returncode:
            sys.exit(f"pip could not download the wheels in {REQUIREMENTS}: put them in {WHEELS}")
    for digest in digests:
        with zipfile.ZipFile(_wheels()[digest]) as wheel:
            yield from ((name, wheel.read(name)) for name in wheel.namelist())


def _wheels() -> dict[str, Path]:
    return {hashlib.sha256(file.read_bytes()).hexdigest(): file for file in WHEELS.glob("*.whl")}


def archive(files: Mapping[str, bytes]) -> bytes:
    """Not compressed, since zlib's output varies with its version."""
    content = io.BytesIO()
    content.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(content, "w") as zipped:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)  # dated 1980
            entry.external_attr = 0o100644 << 16
            zipped.writestr(entry, files[name])
    return content.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "dist")
    folder = parser.parse_args().folder
    content = archive(dict([*dependencies(), *own_files()]))
    checksum = f"{hashlib.sha256(content).hexdigest()}  {NAME}\n"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NAME).write_bytes(content)
    (folder / NAME).chmod(0o755)
    (folder / f"{NAME}.sha256").write_text(checksum)
    print(checksum, end="")


if __name__ == "__main__":
    main()
