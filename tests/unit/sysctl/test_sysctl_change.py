# SPDX-License-Identifier: GPL-2.0-only
"""apply and undo on an image, where they change files only."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from nostall.errors import CheckFailedError
from nostall.sysctl.audit import auditing
from nostall.sysctl.change import applying, diffs, snapshots
from nostall.sysctl.files import disk, profiles
from nostall.sysctl.files.root import Root
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from sysctl_image import ETC, in_process, nostall, plant

LIMIT = profiles.file_of("collapse-limit")
FORMAT_1 = Path(__file__).with_name("snapshots") / "format-1.json"
STORE = snapshots.FOLDER.lstrip("/")


def files_in(root):
    return {file.name: disk.read(file) for file in (root / ETC).iterdir()}


@pytest.fixture
def image(tmp_path):
    return plant(tmp_path / "image", {f"{ETC}/mine.conf": b"# caf\xe9\r\nvm.swappiness = 1"})


def test_undo_restores_bytes_modes_and_links_newest_first(image, tmp_path):
    (image / ETC / "mine.conf").chmod(0o640)
    plant(image, {f"{ETC}/{LIMIT.name}": "-> /dev/null"})
    plant(tmp_path, {"mine": "vm.swappiness = 2\n"})
    states = [files_in(image)]
    for given in (tmp_path / "mine", "long-fat-path"):
        assert nostall("apply", given, "--root", image).returncode == 0
        assert "Nothing to change" in nostall("apply", given, "--root", image).stdout
        states.append(files_in(image))
    assert states[1]["mine.conf"][:3] == (b"vm.swappiness = 2\n", None, 0o640)
    assert states[2][LIMIT.name].content == LIMIT.read_bytes()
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
    files = auditing.read_files(["long-fat-path"])
    with pytest.raises(CheckFailedError, match=r"apply conservative.*--force"):
        applying.prepare(files, Target(), force=False)
    forced = applying.prepare(files, Target(), force=True)
    assert sorted(forced.after) == sorted(f"net/ipv4/tcp_{name}" for name in defaults)


@pytest.mark.parametrize("content", ["", "-> nowhere"])
def test_nothing_does_not_replace_a_file(image, tmp_path, content):
    before = files_in(image)
    given = plant(tmp_path, {"mine.conf": content}) / "mine.conf"
    assert nostall("apply", given, "--root", image).returncode == 1
    assert files_in(image) == before


def test_undo_does_not_lose_an_edit(image):
    nostall("apply", "conservative", "--root", image)
    installed = image / ETC / profiles.FILE_NAMES["conservative"]
    installed.write_text("# edited\n")
    done = nostall("undo", "--root", image)
    assert (done.returncode, installed.read_text()) == (1, "# edited\n")
    assert nostall("undo", "--root", image, "--force").returncode == 0
    assert not installed.exists()


def advised(output):
    """Run the one command that a message advises, exactly as printed."""
    (command,) = re.findall(r"`([^`]* sysctl (?:undo|apply)[^`]*)`", output)
    assert "--root" in command
    return subprocess.run(command, shell=True, cwd="/", capture_output=True, text=True)


def test_advice_acts_on_the_same_image(tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)
    image = plant(tmp_path / "it's $an image", {f"{ETC}/mine.conf": "# mine\n"})
    plant(tmp_path, {"huge.conf": "net.ipv4.tcp_rmem = 4096 8192 99999999\n"})
    before = files_in(image)
    applied = advised(nostall("apply", tmp_path / "huge.conf", "--root", image).stderr)
    (installed,) = (image / ETC).glob("50-nostall-*")
    installed.write_text("# edited\n")
    refused = advised(applied.stdout)
    assert refused.returncode == 1
    assert (advised(refused.stderr).returncode, files_in(image)) == (0, before)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("net.ipv4.tcp_fastopen_key = c0ffee-2-3-4", "is a secret"),
        ("-net.ipv6.conf.eth9.stable_secret = c0ffee", "is a secret"),
        ("net.ipv6.conf.*.stable_secret = c0ffee", "is a secret"),
        ("net.ipv4.tcp_fastopen_k* = c0ffee-2-3-4", "is a secret"),
        ("net.ipv4.tcp_fastopen_keys = c0ffee-2-3-4", "is a secret"),
        ("kernel.modules_disabled = 1", "cannot be set back"),
        ("net.ipv6.conf.eth9.disable_ipv6 = 1", "cannot be set back"),
        ("vm.drop_caches = 3", "cannot be read back"),
    ],
)
def test_an_image_gets_the_refusals_of_a_host(image, tmp_path, line, reason):
    before = sorted(image.rglob("*"))
    given = plant(tmp_path, {"a.conf": line}) / "a.conf"
    done = in_process("apply", given, "--root", image, "--force")
    assert (done.returncode, reason in done.stderr) == (1, True)
    assert "c0ffee" not in done.stdout + done.stderr
    assert sorted(image.rglob("*")) == before


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_no_diff_shows_a_secret(image, tmp_path, codec):
    old = "net.ipv4.tcp_fastopen_key=c0ffee\necho c0ffee >/proc/sys/net/ipv4/tcp_fastopen_key\n"
    plant(image, {f"{ETC}/a.conf": old.encode(codec)})
    plant(tmp_path, {"a.conf": "#net/ipv6/conf/lo/stable_secret=c0ffee\nvm.swappiness = 1\n"})
    for words in (["apply", tmp_path / "a.conf"], ["undo", "--dry-run"]):
        shown = in_process(*words, "--root", image).stdout
        assert (shown.count("(secret)"), "c0ffee" in shown) == (3, False)


def test_a_dry_undo_shows_the_way_back_and_does_not_go_it(image):
    assert in_process("undo", "--root", image, "--dry-run").stdout == "Nothing to undo.\n"
    assert not (image / STORE).exists()
    in_process("apply", "conservative", "--root", image)
    applied = files_in(image)
    done = in_process("undo", "--root", image, "--dry-run")
    assert "-net.ipv4.tcp_rmem = 4096 131072 33554432" in done.stdout
    assert (done.returncode, files_in(image)) == (0, applied)
    # So that the first release can undo it too.
    assert json.loads((image / STORE / "000001.json").read_text())["format_version"] == 1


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


def test_a_snapshot_of_format_2_is_undone(tmp_path):
    plant(tmp_path, {"etc/sysctl.conf": "vm.swappiness = 1\n"})
    plant(tmp_path, {f"{ETC}/99-sysctl.conf": "-> ../sysctl.conf"})
    plant(tmp_path, {f"{STORE}/000001.json": FORMAT_1.with_name("format-2.json").read_bytes()})
    assert "Took back the fix" in in_process("undo", "--root", tmp_path).stdout
    assert (tmp_path / "etc/sysctl.conf").read_text() == 'vm.swappiness = "1"\n'
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize(
    ("text", "complaint"), [("{", "damaged"), ('{"format_version": 3}', "newer nostall")]
)
def test_a_snapshot_that_cannot_be_used_is_kept(image, text, complaint):
    plant(image, {f"{STORE}/000001.json": text})
    done = nostall("undo", "--root", image)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert (image / STORE / "000001.json").read_text() == text


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_patch_can_follow_a_diff(tmp_path, count):
    old = "".join(f"line {number % 400}\n" for number in range(count)).encode()
    new = old.replace(b"7\n", b"7\nmore\n").replace(b"line 12\n", b"") + b"last\n"
    shown = "\n".join(diffs.lines("a", disk.Entry(old), disk.Entry(new)))
    (tmp_path / "a").write_bytes(old)
    subprocess.run(["patch", "--fuzz=0", "a"], input=shown, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "a").read_bytes() == new
