# SPDX-License-Identifier: GPL-2.0-only
"""Large buffers on a kernel without the patch, as predicted. tests/lab boots both kernels."""

import json

import pytest

from nostall import process
from nostall.errors import NostallError
from nostall.sysctl import export
from nostall.sysctl.change import applying, transaction
from nostall.sysctl.change.snapshots import Snapshot
from nostall.sysctl.files import fallback
from nostall.sysctl.files.arguments import read_files
from nostall.sysctl.files.root import Root
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import LIMIT, Target
from sysctl_image import ETC, in_process, plant

CONSERVATIVE = ["4096 131072 33554432", "4096 16384 33554432"]
LARGE = ["8192 262144 536870912", "4096 16384 536870912"]


def buffers(image, kernel, keys=("ipv4.tcp_rmem", "ipv4.tcp_wmem")):
    report = json.loads(in_process("audit", "--root", image, kernel, "--json").stdout)
    assert "huge-without-limit" not in {finding["code"] for finding in report["findings"]}
    settings = [report["settings"][f"net.{key}"] for key in keys]
    return [setting["next_boot"] for setting in settings]


@pytest.fixture
def image(tmp_path):
    return plant(tmp_path / "image", {"etc/os-release": ""})


@pytest.mark.parametrize(
    "words",
    [
        ["long-fat-path"],
        ["collapse-limit", f"net.ipv4.tcp_rmem={LARGE[0]}", f"net/ipv4/tcp_wmem={LARGE[1]}"],
        [
            "collapse-limit",
            "net.ipv4.tcp_r?em=8192 262144 0x20000000",
            f"net.ipv4.tcp_wmem={LARGE[1]}",
        ],
    ],
)
def test_they_come_and_go_with_the_patch_and_undo_leaves_nothing(image, words):
    assert in_process("apply", *words, "--root", image).returncode == 0
    assert (buffers(image, "--patched"), buffers(image, "--unpatched")) == (LARGE, CONSERVATIVE)
    assert "Nothing to change" in in_process("apply", *words, "--root", image).stdout
    assert in_process("undo", "--root", image).returncode == 0
    assert list((image / "etc").rglob("*")) == [image / "etc/os-release"]


def test_a_later_file_still_wins_and_without_the_unit_they_stay_small(image):
    in_process("apply", "long-fat-path", "--root", image)
    plant(image, {f"{ETC}/90-mine.conf": "net.ipv4.tcp_wmem = 4096 16384 9000000\n"})
    assert buffers(image, "--patched") == [LARGE[0], "4096 16384 9000000"]
    (image / fallback.ENABLED.lstrip("/")).unlink()
    assert buffers(image, "--patched")[0] == CONSERVATIVE[0]


def test_a_smaller_setting_replaces_both_values(image):
    in_process("apply", "collapse-limit", f"net.ipv4.tcp_rmem={LARGE[0]}", "--root", image)
    in_process("apply", "net.ipv4.tcp_rmem=4096 131072 9000000", "--root", image)
    assert buffers(image, "--patched", ["ipv4.tcp_rmem"]) == ["4096 131072 9000000"]


def test_what_programs_may_ask_for_falls_back_too(image, tmp_path):
    size = "size", "--ram=64GiB", "--kernel=6.12", "--rtt=300ms", "--rate=3Gbit", "--own-buffers"
    plant(tmp_path, {"sized.conf": in_process(*size).stdout})
    assert in_process("apply", tmp_path / "sized.conf", "--root", image).returncode == 0
    found = [buffers(image, kernel, ["core.rmem_max"]) for kernel in ("--patched", "--unpatched")]
    assert found == [[str(128 << 20)], [str(16 << 20)]]


def test_whoever_accepts_the_stalls_keeps_them(image):
    in_process("apply", "long-fat-path", "--root", image, "--unpatched", "--force")
    assert not any(fallback.is_in(file.read_bytes()) for file in (image / ETC).iterdir())


def test_tuneds_export_is_predicted_for_both_kernels(image):
    profile = export.export("tuned", read_files(["long-fat-path"]), None).text
    plant(image, {"etc/tuned/nostall/tuned.conf": profile, "etc/tuned/active_profile": "nostall"})
    plant(image, {"etc/tuned/tuned-main.conf": "reapply_sysctl = 0\n"})
    plant(
        image, {f"{ETC}/a.conf": "net.ipv4.tcp_rmem=4096 8192 99999\nnet.ipv4.tcp_wmem=1 2 99999"}
    )
    assert (buffers(image, "--patched"), buffers(image, "--unpatched")) == (LARGE, CONSERVATIVE)


@pytest.mark.parametrize("tool", ["docker", "kubernetes"])
def test_a_container_gets_them_from_its_host(tool):
    text, remarks = export.export(tool, read_files(["long-fat-path"]), None)
    settings = [line for line in text.splitlines() if not line.startswith("#")]
    assert not any("536870912" in line or "collapse" in line for line in settings)
    assert sum("Apply it on the host" in remark for remark in remarks) == 3


def test_undo_on_a_stock_kernel_does_not_bring_them_back(image, tmp_path, monkeypatch):
    in_process("apply", "long-fat-path", "--root", image)
    plant(tmp_path, {"proc/net/ipv4/tcp_rmem": "4096 8192 9000000\n"})
    monkeypatch.setattr(live, "PROC_SYS", str(tmp_path / "proc"))
    monkeypatch.setattr(Target, "root", Root(image))
    saved = Snapshot("", [], {"net/ipv4/tcp_rmem": LARGE[0]})
    for wanted in (CONSERVATIVE, LARGE):
        (step,) = transaction.describe_undo(saved, Target())
        assert step.endswith(f"-> {wanted[0]}")
        plant(tmp_path, {f"proc/{LIMIT}": "1048576\n"})


def test_a_script_that_fails_is_named_and_all_is_put_back(image, tmp_path, monkeypatch):
    def fail(*command):
        raise process.CommandError(list(command), 1, "No space left on device")

    change = applying.prepare(read_files(["long-fat-path"]), Target(Root(image)), force=False)
    monkeypatch.setattr(Target, "root", Root(image))
    monkeypatch.setattr(process, "run", fail)
    with pytest.raises(NostallError, match=r"left on device\. Everything was put back") as failure:
        transaction.commit(change, Target(), tmp_path)
    assert failure.value.exit_status == 2
    assert list((image / "etc").rglob("*")) == [image / "etc/os-release"]
