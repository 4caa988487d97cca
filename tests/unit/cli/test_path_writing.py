# SPDX-License-Identifier: GPL-2.0-only
"""Every command writes a user's path in the same way. Measuring and compiling are stood in for."""

import csv
import json
import os
import stat
import subprocess
from pathlib import Path
from unittest.mock import MagicMock, Mock

import pytest

from nostall import files, paths
from nostall.cli import kernel as kernel_commands
from nostall.cli import trial
from nostall.cli.bench import common
from nostall.cli.main import nostall
from nostall.sysctl.audit import waivers
from nostall.sysctl.files.sources import File
from nostall.trace import collapse
from nostall_bench.run import in_lab, measuring
from path_arguments import OUTPUTS, PATHS

RESULT = Path(__file__).parents[1] / "results" / "priority-format-1.json"
MODULE = b"\x7fELF\xff\n"
OTHER_WORDS = {
    "report --html": [str(RESULT)],
    "report --csv": [str(RESULT)],
    "sysctl waive --waivers": ["long-fat-path", "--reason=Small", "--kernel=6.12", "--ram=4GiB"],
    "bench reader --out": ["192.0.2.1"],
    "try --out": ["--inline=data"],
}
LAST_WORDS = {"try --out": ["--", "true"]}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def is_whole(name, content):
    """All that the command makes, once, with nothing else mixed in."""
    if name.startswith(("bench", "try")):
        return bool(json.loads(content)["runs"])
    if name.startswith("kernel"):
        return content == MODULE
    lines = content.decode().splitlines()
    if name.startswith("sysctl waive"):
        return len(waivers.parse(File(name, content))) == 2
    if name.startswith(("metrics", "trace")):
        return lines and all(line.startswith(("# ", "nostall_")) for line in lines)
    if name.endswith("csv"):
        return len(lines) > 1 and len({len(row) for row in csv.reader(lines)}) == 1
    return lines[0].lower().startswith("<!doctype") and content.count(b"<title>") == 1


@pytest.fixture(params=OUTPUTS)
def name(request):
    return request.param


@pytest.fixture
def write(name, tmp_path, monkeypatch, saved_result):
    monkeypatch.chdir(tmp_path)
    words, command, option = PATHS[name]

    def parts(settings):
        whole = saved_result(settings.harness)
        yield whole | {"runs": whole["runs"][:1]}
        yield whole | {"runs": whole["runs"][1:]}

    monkeypatch.setattr(measuring, "measure_in_parts", parts)
    monkeypatch.setattr(in_lab, "measure", lambda *given: list(map(given[-1], parts(given[0]))))
    monkeypatch.setattr(collapse, "histograms", lambda _: (report for report in [([], 0)]))
    monkeypatch.setattr(common, "current_kernel", Mock())
    monkeypatch.setattr(kernel_commands, "InstalledKernel", Mock())
    monkeypatch.setattr(kernel_commands.rebuild, "dm_crypt", lambda *_: Mock(module=MODULE))
    monkeypatch.setattr(kernel_commands.patching, "testing_notes", lambda _: [])
    for changes_the_host in ("history", "Inline", "Load", "run_pairs", "caveats", "result"):
        monkeypatch.setattr(trial, changes_the_host, MagicMock())
    trial.Inline().command.return_value = "keep"
    trial.result.Trial().answer.verdict = "better"
    trial.result.lines.return_value = []
    trial.result.document.side_effect = lambda *_, **__: saved_result("try")
    monkeypatch.setattr(trial, "sys", Mock())  # it exits with its answer
    others = OTHER_WORDS.get(name, ["--vm"] * any(p.name == "vm" for p in command.params))
    return lambda path: nostall.main(
        [*words, *others, option.opts[0], str(path), *LAST_WORDS.get(name, [])],
        standalone_mode=False,
    )


def test_a_new_file_in_a_new_folder(name, write):
    write(path := Path("new", "n" * 255))
    assert is_whole(name, path.read_bytes())
    assert list(Path("new").iterdir()) == [path]


def test_standard_output(name, write, capfdbinary):
    write("-")
    assert is_whole(name, capfdbinary.readouterr().out)
    assert not list(Path().iterdir())


def test_a_fifo_is_written_through(name, write):
    os.mkfifo("fifo")
    with Path("copy").open("wb") as copy:
        reader = subprocess.Popen(["timeout", "60", "cat", "fifo"], stdout=copy)
    write("fifo")
    assert reader.wait() == 0
    assert Path("fifo").is_fifo()
    assert is_whole(name, Path("copy").read_bytes())


def test_a_device_is_written_through(write, device):
    with pytest.raises(paths.PathError, match=r"cannot write full, .*No space left"):
        write(device("full").name)
    assert Path("full").is_char_device()


def test_an_open_descriptor_is_appended_to(name, write):
    """As with `--out /dev/stdout >>log`."""
    Path("log").write_bytes(b"earlier\n")
    with Path("log").open("ab") as log:
        Path("link").symlink_to(f"/proc/self/fd/{log.fileno()}")
        write("link")
    first, _, rest = Path("log").read_bytes().partition(b"\n")
    assert first == b"earlier"
    assert is_whole(name, rest)


def test_a_links_target_is_replaced_atomically_and_keeps_its_mode_and_owner(name, write):
    Path("elsewhere").mkdir()
    (target := Path("elsewhere/target")).touch()
    target.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(target, 4321, 8765)
    before = target.stat()
    Path("link").symlink_to(target)
    with target.open("rb") as opened_earlier:
        write("link")
        assert opened_earlier.read() == b""
    assert Path("link").readlink() == target
    assert is_whole(name, target.read_bytes())
    after = target.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        stat.S_IFREG | 0o640,
        before.st_uid,
        before.st_gid,
    )


def test_a_link_to_nothing_gets_its_target(tmp_path):
    (tmp_path / "link").symlink_to("target")
    paths.write(tmp_path / "link", b"new")
    assert (tmp_path / "target").read_bytes() == b"new"


@needs_root
@pytest.mark.parametrize(("folder_mode", "link_owner"), [(0o1777, 0), (0o1777, 77), (0o755, 4321)])
def test_a_link_that_nobody_can_have_planted(tmp_path, monkeypatch, folder_mode, link_owner):
    monkeypatch.setenv("SUDO_UID", "77")
    (folder := tmp_path / "folder").mkdir()
    folder.chmod(folder_mode)
    (folder / "link").symlink_to("../target")
    os.lchown(folder / "link", link_owner, -1)
    paths.write(folder / "link", b"new")
    assert (tmp_path / "target").read_bytes() == b"new"


@needs_root
def test_a_file_whose_owner_would_be_lost_is_left_alone(tmp_path, monkeypatch):
    (file := tmp_path / "theirs").write_bytes(b"old")
    os.chown(file, 4321, -1)
    monkeypatch.setattr(files.os, "fchown", Mock(side_effect=PermissionError))
    with pytest.raises(paths.PathError, match="keep its owner"):
        paths.write(file, b"new")
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(file, b"old")]
