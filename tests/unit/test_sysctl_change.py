# SPDX-License-Identifier: GPL-2.0-only
"""apply and undo on an image, where they change files only."""

import shutil
from pathlib import Path

import pytest

from nostall.errors import CheckFailedError
from nostall.sysctl import audit, change, disk, live, profiles, snapshots
from nostall.sysctl.host import Target
from nostall.sysctl.root import Root
from sysctl_image import ETC, nostall, plant

FORMAT_1 = Path(__file__).with_name("snapshots") / "format-1.json"
STORE = snapshots.FOLDER.lstrip("/")


def files_in(root):
    return {file.name: disk.read(file) for file in (root / ETC).iterdir()}


@pytest.fixture
def image(tmp_path):
    return plant(tmp_path / "image", {f"{ETC}/mine.conf": b"# caf\xe9\r\nvm.swappiness = 1"})


def test_undo_restores_bytes_modes_and_links_newest_first(image, tmp_path):
    (image / ETC / "mine.conf").chmod(0o640)
    plant(image, {f"{ETC}/{profiles.COLLAPSE_LIMIT.name}": "-> /dev/null"})
    plant(tmp_path, {"mine": "vm.swappiness = 2\n"})
    states = [files_in(image)]
    for given in (tmp_path / "mine", "long-fat-path"):
        assert nostall("apply", given, "--root", image).returncode == 0
        assert "Nothing to change" in nostall("apply", given, "--root", image).stdout
        states.append(files_in(image))
    assert states[1]["mine.conf"][:3] == (b"vm.swappiness = 2\n", None, 0o640)
    assert states[2][profiles.COLLAPSE_LIMIT.name].content == profiles.COLLAPSE_LIMIT.read_bytes()
    for state in (states[1], states[0], states[0]):
        assert nostall("undo", "--root", image).returncode == 0
        assert files_in(image) == state


def test_a_dry_run_and_a_refusal_write_nothing(image, tmp_path):
    plant(tmp_path, {"huge.conf": "net.ipv4.tcp_rmem = 4096 8192 99999999\n"})
    before = sorted(image.rglob("*"))
    shown = nostall("apply", "conservative", "--root", image, "--dry-run").stdout
    assert "+net.ipv4.tcp_rmem = 4096 131072 33554432" in shown
    refused = nostall("apply", tmp_path / "huge.conf", "--root", image)
    assert refused.returncode == 1
    assert "apply conservative" in refused.stderr
    assert "--force" in refused.stderr
    assert sorted(image.rglob("*")) == before
    assert nostall("apply", "collapse-limit", "--root", image).returncode == 0
    assert nostall("apply", tmp_path / "huge.conf", "--root", image).returncode == 0


def test_a_kernel_without_the_limit_refuses_the_large_buffers(tmp_path, monkeypatch):
    defaults = {"rmem": "4096 131072 6291456", "wmem": "4096 16384 4194304", "notsent_lowat": "9"}
    plant(tmp_path, {f"net/ipv4/tcp_{name}": f"{text}\n" for name, text in defaults.items()})
    monkeypatch.setattr(live, "PROC_SYS", str(tmp_path))
    monkeypatch.setattr(Target, "root", Root.empty())
    files = audit.read_files(["long-fat-path"])
    with pytest.raises(CheckFailedError, match=r"apply conservative.*--force"):
        change.prepare(files, Target(), force=False)
    forced = change.prepare(files, Target(), force=True)
    assert sorted(forced.after) == sorted(f"net/ipv4/tcp_{name}" for name in defaults)


@pytest.mark.parametrize("content", ["", "-> nowhere"])
def test_nothing_does_not_replace_a_file(image, tmp_path, content):
    before = files_in(image)
    given = plant(tmp_path, {"mine.conf": content}) / "mine.conf"
    assert nostall("apply", given, "--root", image).returncode == 1
    assert files_in(image) == before


def test_undo_does_not_lose_an_edit(image):
    nostall("apply", "conservative", "--root", image)
    installed = image / ETC / profiles.PROFILES["conservative"].name
    installed.write_text("# edited\n")
    done = nostall("undo", "--root", image)
    assert (done.returncode, installed.read_text()) == (1, "# edited\n")
    assert nostall("undo", "--root", image, "--force").returncode == 0
    assert not installed.exists()


def test_a_linked_folder_is_followed_inside_the_root(tmp_path):
    image = plant(tmp_path / "image", {"etc": f"-> {tmp_path}/real", "var": "-> ../../state"})
    assert nostall("apply", "many-connections", "--root", image).returncode == 0
    assert [entry.name for entry in tmp_path.iterdir()] == ["image"]
    assert len(list(image.glob("**/real/sysctl.d/*.conf"))) == 1


def test_a_snapshot_of_format_1_is_undone(tmp_path):
    plant(tmp_path, {f"{ETC}/80-mine.conf": "vm.dirty_bytes = 50000000\n"})
    (tmp_path / STORE).mkdir(parents=True)
    shutil.copy(FORMAT_1, tmp_path / STORE / "000001.json")
    assert snapshots.load(FORMAT_1).values == {"vm/dirty_bytes": "0", "vm/dirty_ratio": "20"}
    assert nostall("undo", "--root", tmp_path).returncode == 0
    assert (tmp_path / ETC / "80-mine.conf").read_text() == "vm.swappiness = 1\n"


@pytest.mark.parametrize(
    ("text", "complaint"), [("{", "damaged"), ('{"format_version": 2}', "newer nostall")]
)
def test_a_snapshot_that_cannot_be_used_is_kept(image, text, complaint):
    plant(image, {f"{STORE}/000001.json": text})
    done = nostall("undo", "--root", image)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert (image / STORE / "000001.json").read_text() == text
