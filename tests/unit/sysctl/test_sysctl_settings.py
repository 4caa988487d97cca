# SPDX-License-Identifier: GPL-2.0-only
"""`apply KEY=VALUE...` and pipes, which are merged into one file."""

import json
import random
import subprocess
import sys

import pytest

from nostall.sysctl.change import applying
from nostall.sysctl.files.profiles import OWN_FILE
from nostall.sysctl.files.root import Root
from nostall.sysctl.host.facts import Target
from sysctl_image import ETC, audited, in_process, plant, problems

OWN = OWN_FILE.lstrip("/")
WANTS = "etc/systemd/system/multi-user.target.wants"
TUNED = {
    "etc/tuned/active_profile": "mine\n",
    "etc/tuned/mine/tuned.conf": "[sysctl]\nvm.swappiness = 30\n",
}


@pytest.fixture
def image(tmp_path):
    return plant(tmp_path / "image", {f"{ETC}/99-tuning.conf": "kernel.panic = 5\n"})


def apply(image, *words):
    return in_process("apply", "--root", image, *words)


def piped(image, text):
    command = [sys.executable, "-m", "nostall", "sysctl", "apply", "-", "--root", image]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def at_boot(image):
    settings = audited(image, {}).settings
    return {key: each.next_boot for key, each in settings.items() if each.next_boot}


def test_settings_and_pipes_add_up_and_are_undone_one_by_one(image):
    states = [at_boot(image)]
    assert apply(image, "vm.swappiness=11", "net/ipv4/tcp_wmem = 4096 8192 9000000").returncode == 0
    states.append(at_boot(image))
    for text in ("# Why.\r\nnet.ipv4.tcp_fin_timeout = 22\r\n", "vm.swappiness = 12"):
        assert piped(image, text).returncode == 0
        states.append(at_boot(image))
    assert states[-1] == {
        "kernel.panic": "5",
        "net.ipv4.tcp_fin_timeout": "22",
        "net.ipv4.tcp_wmem": "4096 8192 9000000",
        "vm.swappiness": "12",
    }
    assert "# Why.\nnet.ipv4.tcp_fin_timeout = 22\n" in (image / OWN).read_text()
    for state in reversed(states[:-1]):
        assert (in_process("undo", "--root", image).returncode, at_boot(image)) == (0, state)
    assert not (image / OWN).exists()


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_the_last_word_on_each_key_holds_and_again_changes_nothing(image, seed):
    rng, wanted = random.Random(seed), at_boot(image)
    choices = {
        "kernel.panic": ["7", "9"],
        "vm.dirty_bytes": ["50000000", "90000000"],
        "vm.dirty_ratio": ["10", "30"],
        "net.ipv4.ip_forward": ["1"],
        "net.core.somaxconn": ["8192", "16384"],
    }
    for _ in range(6):
        key = rng.choice(list(choices))
        wanted[key] = rng.choice(choices[key])
        if "dirty" in key:
            wanted.pop("vm.dirty_ratio" if "bytes" in key else "vm.dirty_bytes", None)
        assert apply(image, f"{key}={wanted[key]}").returncode == 0
        assert at_boot(image) == wanted
    before = (image / OWN).read_bytes()
    for key in rng.sample(sorted(wanted.keys() - {"kernel.panic"}), 2):
        assert "Nothing to change" in apply(image, f"{key}={wanted[key]}").stdout
    assert ((image / OWN).read_bytes(), problems(audited(image, {}))) == (before, [])


def test_a_setting_moves_past_a_later_one_that_would_reset_it(image):
    own = "net.ipv4.conf.lo.forwarding"
    for setting in (f"{own}=0", "net.ipv4.ip_forward=1", f"{own}=0"):
        assert apply(image, setting).returncode == 0
    assert at_boot(image)[own] == "0"


def test_earlier_settings_bound_a_new_one_and_their_warnings_do_not_stop_it(image):
    low = "net.ipv4.ip_local_port_range=500 60000"
    assert apply(image, low).returncode == 1
    apply(image, "net.ipv4.ip_unprivileged_port_start=80", "net.ipv4.tcp_sack=0", "--force")
    assert apply(image, low).returncode == 0


def test_what_was_written_there_by_hand_stays(image):
    mine = b"# caf\xe9\nvm.swappiness=1\n\nnet.ipv4.tcp_fastopen_key = 1-2-3-4\n# the end"
    plant(image, {OWN: mine})
    assert apply(image, "kernel.panic=9").returncode == 0
    assert (image / OWN).read_bytes() == mine + b"\nkernel.panic = 9\n"


def test_each_pipes_waiver_comes_along_and_goes_with_its_value(image):
    size = "size", "--ram=64GiB", "--kernel=6.12", "--unpatched", "--accept-stalls", "--rtt=300ms"
    for rate in ("1Gbit", "3Gbit"):
        text = in_process(*size, f"--rate={rate}").stdout
        assert piped(image, text).returncode == 0
        report = audited(image, {})
        assert (problems(report), len(report.waived)) == ([], 1)
    assert "Nothing to change" in piped(image, text).stdout
    assert apply(image, "net.ipv4.tcp_rmem=4096 131072 33554432").returncode == 0
    assert "#nostall:" not in (image / OWN).read_text()


@pytest.mark.parametrize(
    ("words", "status", "reason"),
    [
        (["net.ipv4.tcp_wmem=4096", "8192", "9000000"], 2, "in quotes if it has spaces"),
        (["vm.swappiness", "=", "10"], 2, "as one word"),
        (["vm.swappiness"], 2, "as one word"),
        (["vm.swappiness=1\nkernel.sysrq=1"], 2, "not one setting"),
        (["#vm.swappiness=1"], 2, "not one setting"),
        (["=1"], 2, "not one setting"),
        (["vm.swappiness="], 1, "is empty"),
        (["kernel.panic=1", "vm.swappiness=ten"], 1, "setting:2: error"),
        (["vm.swapiness=10"], 1, "Write vm.swappiness"),
        (["net.core.rmem_max=16M"], 1, "no units"),
        (["kernel.modules_disabled=1"], 1, "cannot be set back"),
        (["net.ipv4.tcp_rmem=4096 8192 99999999"], 1, "need the collapse limit"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(image, words, status, reason):
    before = sorted(image.rglob("*"))
    done = apply(image, *words)
    assert (done.returncode, sorted(image.rglob("*"))) == (status, before)
    assert reason in " ".join(done.stderr.split())


def test_profiles_files_and_settings_go_together_but_no_two_under_one_name(image, tmp_path):
    plant(tmp_path, {"a=b.conf": "vm.swappiness = 3\n", "other/a=b.conf": "vm.swappiness = 4\n"})
    assert "rename one" in apply(image, tmp_path / "a=b.conf", tmp_path / "other").stderr
    assert apply(image, "conservative", tmp_path / "a=b.conf", "kernel.panic=1").returncode == 0
    assert {"vm.swappiness": "3", "kernel.panic": "1"}.items() < at_boot(image).items()
    assert len(json.loads(next(image.rglob("000001.json")).read_text())["files"]) == 3


@pytest.mark.parametrize(
    ("files", "setting", "words"),
    [
        ({}, "kernel.panic=9", None),
        (TUNED, "vm.swappiness=9", None),
        ({f"{ETC}/zzz.conf": "kernel.panic = 1"}, "kernel.panic=9", "zzz.conf:1 sets `1`"),
        (TUNED | {"etc/sysctl.conf": "vm.swappiness = 1"}, "vm.swappiness=9", "sysctl.conf:1"),
        *(
            (TUNED | {"etc/tuned/tuned-main.conf": main}, "vm.swappiness=9", "mine/tuned.conf:2")
            for main in ("reapply_sysctl = 0\n", "reapply_sysctl_exclude = a.b, vm.*\n")
        ),
        (
            {f"{WANTS}/k3s.service": "", "etc/modules-load.d/a.conf": "nf_conntrack\n"},
            "net.netfilter.nf_conntrack_max=999999",
            "conntrack.maxPerCore to 0",
        ),
        ({}, "net.netfilter.nf_conntrack_max=999999", "/etc/modules-load.d"),
    ],
)
def test_it_holds_after_a_reboot_or_says_what_to_change(image, files, setting, words):
    found = applying.what_overrides([setting], Target(Root(plant(image, files))))
    done = apply(image, setting)
    assert done.returncode == 0
    if words:
        assert [words in finding.message for finding in found] == [True]
        assert words in " ".join(done.stdout.split())
    else:
        assert (found, at_boot(image)[setting.partition("=")[0]]) == ([], "9")
