# SPDX-License-Identifier: GPL-2.0-only
"""Small hosts on which every line is valid, and the result is not what was meant."""

import re

import pytest

from nostall.sysctl.files import profiles
from nostall.sysctl.files.sources import MAX_LINES
from sysctl_image import ETC, VENDOR, audited, notes, problems

MINE = f"{ETC}/90-mine.conf"
WANTS = "etc/systemd/system/multi-user.target.wants"
GIB = 1 << 30
TCP, V4, V6 = "net.ipv4.tcp_", "net.ipv4.conf.", "net.ipv6.conf."
CONNTRACK = "net.netfilter.nf_conntrack_max = 524288"
BRIDGE = "net.bridge.bridge-nf-call-iptables = 0"
SUNRPC = "sunrpc.tcp_slot_table_entries = 128"
LOAD = "etc/modules-load.d/mine.conf"
MODPROBE = "etc/modprobe.d/mine.conf"
RULES = "etc/udev/rules.d/99-mine.rules"


@pytest.fixture
def host(tmp_path_factory):
    def audit(text, files=None, kernel="6.12", ram=16 * GIB):
        files = {MINE: text.replace("; ", "\n") + "\n", **(files or {})}
        return audited(tmp_path_factory.mktemp("host"), files, kernel, ram)

    return audit


def only(report, code, line=1):
    """The one warning, which is about this line of ours."""
    assert problems(report) == [code]
    assert report.findings[0][3:5] == (f"/{MINE}", line)
    return report.findings[0].message


@pytest.mark.parametrize(
    ("text", "gib", "code", "words"),
    [
        (f"{TCP}mem = 4096 65536 4194304", 1, "beyond-ram", "16 GiB"),
        (f"{TCP}mem = 8388608 8388608 8388608", 16, "beyond-ram", "32 GiB"),
        ("net.ipv4.udp_mem = 65536 131072 262145", 1, "beyond-ram", "UDP's"),
        (f"{TCP}mem = 4000000 4000000 4000000", 16, "takes-the-ram", "leave programs none"),
        (f"{TCP}mem = 1 16 1024", 1, "limit-too-small", "From 64 KiB"),
        (f"{TCP}mem = 2048 4096 8192", 64, "limit-too-small", "From 16 MiB"),
        ("net.ipv4.udp_mem = 2 4 8", 16, "limit-too-small", "UDP drops"),
        ("vm.dirty_bytes = 20000", 16, "limit-too-small", "waits for the disk"),
        ("vm.dirty_ratio = 0", 16, "limit-too-small", "waits for the disk"),
        (f"{TCP}mem = 256 512 768", None, "limit-too-small", "From 2 MiB"),
        (f"{TCP}window_scaling = 0", 16, "tcp-feature-off", "5.2 Mb/s"),
        (f"{TCP}sack = 0", 16, "tcp-feature-off", "one lost segment"),
        (f"{TCP}timestamps = 0; {TCP}tw_reuse = 1", 16, "tcp-feature-off", "needs timestamps"),
        (f"{TCP}moderate_rcvbuf = 0; {TCP}rmem = 4096 131072 33554432", 16, "tcp-feature-off",
         "128 KiB"),
        (f"{TCP}moderate_rcvbuf = 0", 16, "tcp-feature-off", "10 Mb/s"),
        (f"{TCP}moderate_rcvbuf = 0x0", 0.5, "tcp-feature-off", "128 KiB"),
        ("vm.nr_hugepages = 16384", 16, "takes-the-ram", "32 GiB"),
        ("vm.nr_hugepages = 8000", 16, "takes-the-ram", "huge pages"),
        ("vm.nr_hugepages = 6144; vm.min_free_kbytes = 2097152", 16, "takes-the-ram",
         "beside 3 GiB"),
        ("vm.min_free_kbytes = 2097152", 2, "takes-the-ram", "keep 3 GiB free"),
        ("vm.min_free_kbytes = 1048576", 4, "takes-the-ram", "keep 1.5 GiB free"),
        ("vm.watermark_scale_factor = 2500", 16, "takes-the-ram", "keep 8 GiB free"),
        ("vm.overcommit_ratio = 12; vm.overcommit_memory = 2", 16, "limit-too-small", "swap"),
        ("net.core.somaxconn = 16", 16, "limit-too-small", "16 connections"),
        ("net.ipv4.ip_local_port_range = 60000 60099", 16, "limit-too-small", "Only 100"),
        ("fs.file-max = 1024", 16, "limit-too-small", "only root"),
        (f"{TCP}wmem = 4096 8192 16384", 16, "limit-too-small", "16 KiB"),
    ],
)  # fmt: skip
def test_a_harmful_value(host, text, gib, code, words):
    message = only(host(text, ram=gib and int(gib * GIB)), code)
    assert words in message
    # Dividing each field of tcp_mem by the page size starves TCP.
    assert "Divide" not in message
    if re.search(r"[Dd]elete th(e|is) line", message):
        assert problems(host(text.partition("; ")[2])) == []


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (f"{TCP}rmem = 8192 12582912 16777216", "large-initial-buffer", "86 such"),
        (f"{TCP}rmem = 4194304 4194304 8388608", "large-initial-buffer", "4 MiB"),
        (f"{TCP}wmem = 8192 16777216 16777216", "large-initial-buffer", "peer"),
        (f"{TCP}syncookies = 0", "tcp-feature-off", "SYN flood"),
    ],
)
def test_a_risk_that_some_take_on_purpose_is_a_note(host, text, code, words):
    report = host(text)
    assert problems(report) == []
    assert words in next(each.message for each in report.findings if each.code == code)


@pytest.mark.parametrize(
    ("text", "gib"),
    [
        (f"{TCP}moderate_rcvbuf = 0; {TCP}rmem = 4096 2097152 8388608", 16),
        (f"{TCP}timestamps = 0", 16),
        (f"{TCP}mem = 786432 1048576 1572864", 16),
        (f"{TCP}mem = 6000 8000 12000", 0.5),
        ("vm.nr_hugepages = 6144", 16),
        ("vm.nr_hugepages = 512000", 1024),
        ("vm.min_free_kbytes = 131072; vm.watermark_scale_factor = 200", 1),
        ("vm.overcommit_memory = 2", 16),
        ("vm.overcommit_ratio = 10", 16),
        ("net.core.somaxconn = 128; fs.file-max = 65535; kernel.pid_max = 32768", 16),
        (f"{V4}all.rp_filter = 0; {V4}eth0.rp_filter = 1", 16),
        (f"{V4}all.rp_filter = 0; {V4}default.rp_filter = 1", 16),
        (f"{V4}all.send_redirects = 0; {V4}default.send_redirects = 0", 16),
        (f"{V4}all.log_martians = 1; {V4}all.accept_source_route = 0; {V4}all.arp_ignore = 1", 16),
        (f"net.ipv4.ip_forward = 1; {V4}all.accept_redirects = 0", 16),
        (f"{V6}all.forwarding = 1; {V6}all.accept_ra = 2; {V6}eth0.accept_ra = 2", 16),
        (f"{V6}all.disable_ipv6 = 1", 16),
    ],
)
def test_a_sane_choice_is_quiet(host, text, gib):
    report = host(text, ram=int(gib * GIB))
    assert {finding.code for finding in report.findings} <= {"not-in-containers"}


def test_a_packages_harmful_value_is_a_note(host):
    report = host("", {f"{VENDOR}/a.conf": f"{TCP}sack = 0\nfs.nr_open = 64\n"})
    assert (problems(report), notes(report)) == ([], ["tcp-feature-off", "limit-too-small"])


def ufw(text, enabled="yes", file="/etc/ufw/sysctl.conf"):
    return {
        "etc/ufw/ufw.conf": f"ENABLED={enabled}\n",
        "etc/default/ufw": f'#IPT_SYSCTL=/nowhere\nIPT_SYSCTL="{file}"\n',
        file[1:]: text,
        f"{WANTS}/ufw.service": "",
    }


def tuned(text, folder="etc/tuned"):
    return {
        "etc/tuned/active_profile": "mine\n",
        f"{folder}/mine/tuned.conf": text,
        f"{WANTS}/tuned.service": "",
    }


DOCKER, KUBELET = ({f"{WANTS}/{name}.service": ""} for name in ("docker", "kubelet"))
MARTIANS = "net/ipv4/conf/all/log_martians=0\n"
UFW_MASKED = {"etc/systemd/system/ufw.service": "-> /dev/null"}
NO_RELOAD = {"etc/tuned/tuned-main.conf": "reapply_sysctl = 0\n"}
NEW_TUNED = {"usr/lib/tuned/profiles/balanced/tuned.conf": ""}
SWAPPY = "[sysctl]\nvm.swappiness = 10\n"


@pytest.mark.parametrize(
    ("key", "value", "files", "writer", "final"),
    [
        (f"{V4}all.log_martians", 1, ufw(MARTIANS), "ufw", "0"),
        (f"{TCP}ecn", 1, ufw(f"{TCP}ecn = 0", "YES", "/etc/other"), "ufw", "0"),
        (f"{V4}all.forwarding", 0, ufw("net/ipv4/ip_forward=1"), "ufw", "1"),
        ("net.ipv4.ip_forward", 0, DOCKER, "docker", "1"),
        ("vm.overcommit_memory", 0, KUBELET, "kubelet", "1"),
        ("vm.swappiness", 1, tuned(SWAPPY) | NO_RELOAD, "tuned", "10"),
        ("vm.swappiness", 1, tuned("[sysctl]\nvm.swappiness=>10") | NO_RELOAD, "tuned", "10"),
        ("vm.dirty_ratio", 5, tuned("[vm]\ndirty_bytes = 40%"), "tuned", "40"),
    ],
)
def test_a_service_writes_the_key_later(host, key, value, files, writer, final):
    report = host(f"{key} = {value}", files)
    only(report, f"owned-by-{writer}")
    assert report.settings[key].next_boot == final
    assert report.settings[key].overridden == [f"/{MINE}:1"]


@pytest.mark.parametrize(
    ("key", "value", "files"),
    [
        (f"{V4}all.log_martians", 1, ufw(MARTIANS, enabled="no")),
        (f"{V4}all.log_martians", 0, ufw(MARTIANS)),
        (f"{V4}all.log_martians", 1, ufw(MARTIANS) | UFW_MASKED),
        (f"{V4}all.log_martians", 1, ufw(MARTIANS) | tuned(SWAPPY)),
        ("net.ipv4.ip_forward", 0, DOCKER | {"etc/docker/daemon.json": '{"ip-forward": false}'}),
        ("vm.swappiness", 1, tuned(SWAPPY)),
        ("vm.swappiness", 20, tuned("[sysctl]\nvm.swappiness=>10") | NO_RELOAD),
        ("vm.swappiness", 1, tuned(f"{SWAPPY}enabled=false") | NO_RELOAD),
        ("vm.swappiness", 1, tuned(f"{SWAPPY}uname_regex=aarch64") | NO_RELOAD),
    ],
)  # fmt: skip
def test_a_service_that_leaves_the_value(host, key, value, files):
    report = host(f"{key} = {value}", files)
    assert (problems(report), report.settings[key].next_boot) == ([], str(value))


@pytest.mark.parametrize(
    ("first", "last", "profile", "final"),
    [
        (f"{ETC}/10-a.conf", f"{VENDOR}/50-b.conf", SWAPPY, "11"),
        ("etc/sysctl.conf", f"{ETC}/99-b.conf", SWAPPY, "11"),
        ("run/sysctl.d/50-a.conf", f"{ETC}/50-a.conf", SWAPPY, "11"),
        (f"{ETC}/10-a.conf", f"{VENDOR}/50-b.conf", "[cpu]\n", "22"),
    ],
)
def test_tuned_loads_the_files_again_by_rules_of_its_own(host, first, last, profile, final):
    key = f"{TCP}fin_timeout"
    report = host("", {first: f"{key} = 11", last: f"{key} = 22", **tuned(profile)})
    setting = report.settings[key]
    assert (setting.next_boot, setting.source) == (final, f"/{first if final == '11' else last}:1")
    assert ("owned-by-tuned" in problems(report) + notes(report)) == (final == "11")


def test_a_profile_counts_only_where_this_tuned_looks(host):
    old = host("vm.swappiness = 1", tuned(SWAPPY) | NEW_TUNED | NO_RELOAD)
    assert (problems(old), old.settings["vm.swappiness"].next_boot) == (["never-read"], "1")
    folder = re.search(r"Move it to /(\S+)/mine\.", old.findings[0].message)[1]
    moved = host("vm.swappiness = 1", tuned(SWAPPY, folder) | NEW_TUNED | NO_RELOAD)
    assert moved.settings["vm.swappiness"].next_boot == "10"


def vendor(leaf, value):
    return {f"{VENDOR}/50-default.conf": f"{V4}*.{leaf} = {value}\n-{V4}all.{leaf}\n"}


@pytest.mark.parametrize(
    ("text", "files", "words"),
    [
        (f"{V4}all.rp_filter = 1; {V4}default.rp_filter = 1", vendor("rp_filter", 2), "50-default"),
        (f"{V4}eth0.rp_filter = 1", {f"{VENDOR}/a.conf": f"{V4}all.rp_filter = 2"}, "`all` is 2"),
        (f"{V4}all.send_redirects = 0", {}, "either"),
        (f"{V4}all.accept_redirects = 0", {}, "1 by default"),
        (f"{V6}all.accept_ra = 2; {V6}all.forwarding = 1", {}, "default route is lost"),
        (f"{V6}all.use_tempaddr = 2", {}, "reaches no interface"),
        (f"{V6}all.accept_redirects = 0", {}, "so 1 takes effect"),
    ],
)
def test_all_is_not_all_and_the_remedy_works(host, text, files, words):
    message = only(host(text, files), "all-or-interface")
    assert words in message
    names, value = re.search(r"Set (.*) to (\d) too", message).groups()
    added = "; ".join(f"{name} = {value}" for name in names.split(" and "))
    if after := re.search(r"sorts after (\S+)\.conf", message):
        files, added = files | {f"{ETC}/{after[1]}z.conf": added.replace("; ", "\n")}, ""
    assert problems(host(f"{text}; {added}", files)) == []


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (f"{V4}all.rp_filter = 0", vendor("rp_filter", 2)),
        (f"{V4}eth0.rp_filter = 0", {f"{VENDOR}/a.conf": f"{V4}all.rp_filter = 1"}),
        (f"{V4}all.accept_source_route = 1", vendor("accept_source_route", 0)),
        (f"{V6}eth0.accept_dad = 0; {V6}all.accept_dad = 1", {}),
        (f"{V4}all.accept_redirects = 1; net.ipv4.ip_forward = 1", {}),
        (f"{TCP}syncookies = 0", {f"{ETC}/z.conf": f"{TCP}syncookies = 1"}),
    ],
)
def test_no_advice_weakens_a_protection(host, text, files):
    (finding,) = (f for f in host(text, files).findings if f.severity != "note")
    assert finding.message.endswith("keep it: delete this line, or give it that value.")


def test_lines_that_repeat_the_kernels_defaults_are_quiet(host):
    text = f"{V4}all.accept_source_route = 0; {V4}lo.accept_source_route = 1"
    assert problems(host(text)) == []


def test_of_a_saved_listing_only_the_values_are_judged(host):
    listing = [
        *("kernel.ostype = Linux", "kernel.osrelease = 6.12.1", "fs.file-nr = 1 0 9"),
        *(f"{V4}all.mc_forwarding = 0", "vm.dirty_bytes = 0", "kernel.modules_disabled = 0"),
        *(f"{V6}all.accept_dad = 0", f"{V6}lo.accept_dad = -1", "dev.cdrom.info = a"),
        *("dev.cdrom.info = b", "net.netfilter.nf_conntrack_max = 262144"),
    ]
    assert problems(host("; ".join(listing))) == []
    assert problems(host("; ".join([*listing, f"{TCP}sack = 0"]))) == ["tcp-feature-off"]


@pytest.mark.parametrize("key", ["net.ipv4.ipfrag", "net.ipv6.ip6frag"])
def test_a_threshold_that_the_other_still_bounds_is_rejected_until_they_swap(host, key):
    high, low = f"{key}_high_thresh = 262144", f"{key}_low_thresh = 196608"
    assert f"Set {key}_low_thresh first" in only(host(f"{high}; {low}"), "rejected")
    assert problems(host(f"{low}; {high}")) == []


def test_files_past_the_limit_are_refused_and_the_rest_is_still_judged(host):
    third = "vm.swappiness = 1\n" + "\n" * (MAX_LINES // 3)
    report = host("kernel.panic = 5", {f"{ETC}/long{n}.conf": third for n in range(3)})
    assert problems(report) == ["unreadable"]
    assert "more than 100,000 lines" in report.findings[0].message
    assert report.settings["kernel.panic"].next_boot == "5"


def test_no_profile_takes_a_port_below_the_kernels_own_range(host):
    report = host(profiles.file_of("many-connections").read_text())
    assert report.settings["net.ipv4.ip_local_port_range"].next_boot == "32768 65535"


def test_ipv6s_default_is_too_late_for_interfaces_that_are_there(host):
    report = host(f"{V6}all.accept_ra = 0; {V6}default.accept_ra = 0")
    assert problems(report) == []
    assert "all-or-interface" in notes(report)


@pytest.mark.parametrize(
    ("text", "module"),
    [
        ("net.netfilter.nf_conntrack_tcp_loose = 0", "nf_conntrack"),
        ("net.netfilter.nf_conntrack_sctp_timeout_closed = 5", "nf_conntrack"),
        ("net.netfilter.nf_conntrack_frag6_timeout = 5", "nf_defrag_ipv6"),
        (SUNRPC, "sunrpc"),
        ("net.ipv4.vs.conn_reuse_mode = 0", "ip_vs"),
        ("net.mpls.conf.eth0.input = 1", "mpls_router"),
    ],
)
def test_a_key_whose_module_comes_too_late(host, text, module):
    assert f" {module} is loaded" in only(host(text), "module-not-loaded")
    assert problems(host(text, {LOAD: module})) == []


def test_a_devices_module_may_well_be_in_time(host):
    report = host("dev.raid.speed_limit_min = 50000")
    assert (problems(report), notes(report)) == ([], ["module-not-loaded"])


@pytest.mark.parametrize(
    "key",
    [f"{TCP}turbo_mode", "kern.ipc.maxsockbuf", "vm.go_faster", "net.ipv4.neigh.lo.gc_thresh9x"],
)
def test_a_key_that_no_kernel_has(host, key):
    report = host(f"{key} = 1")
    only(report, "unknown-key")
    assert report.settings[key].next_boot is None
    assert problems(host(f"-{key} = 1")) == problems(host(f"{key} = 1", kernel="8.0")) == []


@pytest.mark.parametrize(
    ("key", "kernel", "expected"),
    [
        ("kernel.apparmor_restrict_unprivileged_userns", "6.8", []),
        ("dev.mac_hid.mouse_button_emulation", "6.12", []),
        ("kernel.io_uring_disabled", "6.1", ["missing-key"]),
        ("kernel.io_uring_disabled", "5.14.0-570.32.1.el9_6.x86_64", []),
        ("kernel.io_uring_disabled", "6.8", []),
        (f"{TCP}rto_min_us", "6.8", ["missing-key"]),
        ("vm.block_dump", "5.10", []),
        ("vm.block_dump", "5.15", ["removed-key"]),
        ("kernel.random.poolsize", "6.12", ["rejected"]),
        ("net.ipv4.neigh.all.gc_stale_time", "6.12", ["misspelt-key"]),
    ],
)
def test_a_key_that_only_some_kernels_have(host, key, kernel, expected):
    assert problems(host(f"{key} = 1", kernel=kernel)) == expected


INSTALLED = {
    "lib/modules/6.12.1/modules.dep": "kernel/net/nf_conntrack.ko:\nkernel/drivers/own.ko:\n",
    "lib/modules/6.12.1/modules.alias": "alias ct-old nf_conntrack\n",
}


def rule(module, command):
    return f'ACTION=="add", SUBSYSTEM=="module", KERNEL=="{module}", \\\n  RUN+="{command}"\n'


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (CONNTRACK, {LOAD: "ip_conntrack"}),
        (CONNTRACK, {LOAD: "iptable_nat"}),
        (CONNTRACK, {LOAD: "ct_old", **INSTALLED}),
        (CONNTRACK, {LOAD: "ct", MODPROBE: "alias ct nf_conntrack"}),
        (CONNTRACK, {LOAD: "own", MODPROBE: "softdep own pre: nf-conntrack", **INSTALLED}),
        (SUNRPC, {"etc/initramfs-tools/modules": "nfs"}),
        ("fs.xfs.xfssyncd_centisecs = 1000", {"etc/fstab": "UUID=1 / xfs defaults 0 0"}),
        (BRIDGE, {RULES: rule("br_netfilter", "/lib/systemd/systemd-sysctl --prefix=/net/bridge")}),
        (SUNRPC, {RULES: rule("nfs|sunrpc", "/sbin/sysctl -q --pattern ^sunrpc --system")}),
        (CONNTRACK, {RULES: rule("nf_conn*", f"/sbin/sysctl -p /{MINE}")}),
        (SUNRPC, {MODPROBE: "install sunrpc modprobe -i sunrpc && sysctl -r sunrpc --system"}),
    ],
)
def test_a_module_that_is_in_time(host, text, files):
    report = host(text, files)
    assert problems(report) == []
    assert [setting.next_boot for setting in report.settings.values()] == [text.split()[-1]]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (CONNTRACK, {LOAD: "nf_conntrack", MODPROBE: "blacklist nf_conntrack"}),
        (CONNTRACK, {LOAD: "nf_conntrack", MODPROBE: "install nf_conntrack /bin/false"}),
        (BRIDGE, {RULES: rule("bridge", "/lib/systemd/systemd-sysctl --prefix=/net/bridge")}),
        (BRIDGE, {RULES: rule("br_netfilter", "/lib/systemd/systemd-sysctl --prefix /net/br")}),
        (BRIDGE, {RULES: rule("br_netfilter", "/sbin/sysctl -p /etc/sysctl.d/other.conf")}),
        (BRIDGE, {RULES: rule("br_netfilter", "/sbin/sysctl --pattern ( --system")}),
        (BRIDGE, {RULES: 'SUBSYSTEM=="net", RUN+="/lib/systemd/systemd-sysctl"'}),
    ],
)
def test_what_only_looks_as_if_it_loaded_the_key(host, text, files):
    only(host(text, files), "module-not-loaded")


@pytest.mark.parametrize(
    ("text", "lacking", "having"),
    [
        (f"{TCP}rmem = 1024 131072 8388608", "5.10 6.8 6.12.111 6.18", "6.1 6.12.112 7.3 7.4"),
        (f"{TCP}reordering = 0", "6.1.176 6.1.0-50-amd64 6.12.0-55.el10", "5.10 6.1.178"),
        (f"{TCP}reordering = 400", "6.12.95", "6.12.96"),
        (f"{TCP}tso_rtt_log = 40", "6.12.107+deb13-amd64 7.3.3", "6.12.117+deb13-amd64 7.3.4"),
    ],
)
def test_a_bound_counts_only_in_the_releases_that_have_it(host, text, lacking, having):
    key, value = text.split(" = ")
    for kernel in lacking.split():
        assert host(text, kernel=kernel).settings[key].next_boot == value, kernel
    for kernel in having.split():
        assert problems(host(text, kernel=kernel)) == ["rejected"], kernel


def test_debian_12_gives_its_point_release_in_its_configuration(host):
    files = {
        "lib/modules/6.1.0-53-amd64/modules.dep": "",
        "boot/config-6.1.0-53-amd64": "#\n# Linux/x86 6.1.195 Kernel Configuration\n",
    }
    assert problems(host(f"{TCP}reordering = 0", files, kernel=None)) == ["rejected"]
