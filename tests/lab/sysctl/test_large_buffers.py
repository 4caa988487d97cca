# SPDX-License-Identifier: GPL-2.0-only
"""long-fat-path through a patched boot, a stock one and a patched one, under real systemd."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from logged_guest import run_logged
from nostall.lab.vm.machine import Machine
from nostall.sysctl import export
from nostall.sysctl.files.arguments import read_files

LARGE = ["8192 262144 536870912", "4096 16384 536870912"]
CONSERVATIVE = ["4096 131072 33554432", "4096 16384 33554432"]
WAYS = ("apply", "ansible")
UNPACKED = Path(sys.prefix, "unpacked")
# One host for each way, with a network namespace of its own, and files that last between guests.
HOST = """set -eu
way=$1 work=$PWD
kept="etc/sysctl.d etc/nostall etc/systemd/system var/lib/nostall"
for folder in $kept run/sysctl.d run/systemd usr/lib/sysctl.d; do
    mkdir -p /$folder && mount -t tmpfs -o mode=755 tmpfs /$folder
done
rm -f /etc/sysctl.conf
[ ! -e $way.tar ] || tar -C / -xf $way.tar
buffers() { sysctl -n net.ipv4.tcp_rmem net.ipv4.tcp_wmem >$work/$way.$1; }
# The lab's kernel has no PID namespaces, so systemd runs the system's units as a user's manager.
boot() {
    units=$(mktemp -d)
    cp /lib/systemd/system/systemd-sysctl.service /lib/systemd/system/sysinit.target $units
    printf '%s\\n' [Unit] DefaultDependencies=no 'Wants=sysinit.target systemd-sysctl.service' \\
        After=sysinit.target [Service] "ExecStart=touch $units/up" >$units/last.service
    mkdir /run/systemd/system
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/$way
    echo $$ >/sys/fs/cgroup/$way/cgroup.procs
    XDG_RUNTIME_DIR=$(mktemp -d) SYSTEMD_UNIT_PATH=/etc/systemd/system:$units \\
        /lib/systemd/systemd --user --unit=last.service --log-target=console &
    for _ in $(seq 300); do [ -e $units/up ] || sleep 1; done
    kill -KILL $!
    [ -e $units/up ]
}
. ./steps.sh
tar -C / -cf $way.tar $kept
"""
AUDIT = "[ $way != apply ] || nostall sysctl audit --json >audit.json || true"
TUNED = f"""[ $way = apply ] || {{
    mkdir -p /etc/tuned/nostall && cp tuned.conf /etc/tuned/nostall
    printf 'daemon = 0\\ndynamic_tuning = 0\\nreapply_sysctl = 0\\n' >/etc/tuned/tuned-main.conf
    sysctl net.ipv4.tcp_rmem='4096 8192 99999' net.ipv4.tcp_wmem='4096 8192 99999'
    PYTHONPATH={UNPACKED}/usr/lib/python3/dist-packages \\
        /usr/bin/python3 {UNPACKED}/usr/sbin/tuned --no-dbus --profile nostall
    buffers tuned
}}"""


def playbook_as_script():
    """Its own commands, without the minutes that Ansible takes in the guest."""
    text = export.export("ansible", read_files(["long-fat-path"]), None).text
    (play,) = yaml.load(text, yaml.BaseLoader)
    for number, task in enumerate([*play["pre_tasks"][1:], *play["tasks"]]):
        copy = task.get("ansible.builtin.copy")
        content = copy["content"] if copy else task["ansible.builtin.shell"]["cmd"]
        Path(f"task{number}").write_text(content)
        yield f"cp task{number} {copy['dest']}" if copy else f"sh task{number}"


def buffers(name):
    return Path(name).read_text().replace("\t", " ").splitlines()


def predicted():
    settings = json.loads(Path("audit.json").read_text())["settings"]
    return [settings[f"net.ipv4.tcp_{side}mem"]["next_boot"] for side in "rw"]


@pytest.mark.long
def test_the_buffers_fall_back_on_a_stock_kernel_and_return(tmp_path, monkeypatch, series):
    if series not in ("6.1", "6.12") or not (UNPACKED / "usr/sbin/tuned").exists():
        pytest.skip("this needs Debian's own image of the series, and TuneD from `make dev`")
    monkeypatch.chdir(tmp_path)
    Path("host.sh").write_text(HOST)
    Path("tuned.conf").write_text(export.export("tuned", read_files(["long-fat-path"]), None).text)

    def boot(flavour, *steps):
        Path("steps.sh").write_text("\n".join(steps))
        script = " && ".join(f"unshare --net --mount sh host.sh {way}" for way in WAYS)
        status, log = run_logged(series, flavour, Machine(cpus=1, one_thread=True), script, 1800)
        assert status == 0, log

    by_ansible = " && ".join(playbook_as_script())
    install = f"if [ $way = apply ]; then nostall sysctl apply long-fat-path; else {by_ansible}; fi"
    boot("lab", "buffers first", install, "buffers now")
    assert [buffers(f"{way}.now") for way in WAYS] == [LARGE] * 2

    boot("debian", "boot", "buffers stock", AUDIT, TUNED)
    found = [buffers(name) for name in ("apply.stock", "ansible.stock", "ansible.tuned")]
    assert [*found, predicted()] == [CONSERVATIVE] * 4

    undo = "if [ $way = apply ]; then nostall sysctl undo; else sh /var/lib/*/ansible/*/undo; fi"
    left = "find /etc/sysctl.d /etc/nostall /etc/systemd/system /run/sysctl.d ! -type d >$way.left"
    boot("lab", "boot", "buffers again", AUDIT, undo, "buffers last", left)
    assert [*(buffers(f"{way}.again") for way in WAYS), predicted()] == [LARGE] * 3
    for way in WAYS:
        assert (buffers(f"{way}.last"), buffers(f"{way}.left")) == (buffers(f"{way}.first"), [])
