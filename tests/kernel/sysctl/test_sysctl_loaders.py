# SPDX-License-Identifier: GPL-2.0-only
"""audit's predictions, against the real systemd-sysctl and procps in a real kernel."""

import os
from collections import Counter

import pytest

import sysctl_trees
from booted import KERNEL
from nostall.process import run
from nostall.sysctl import keys
from nostall.sysctl.audit import auditing
from nostall.sysctl.files import profiles
from nostall.sysctl.files.root import Root
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names
from nostall.text import printable
from sysctl_host import (
    LOCAL,
    PROCPS,
    SYSTEMD,
    TRIXIE,
    TRIXIES_SYSTEMD,
    VERSION,
    blank_host,
    load,
    nostall,
    put_back,
    remove_files,
    values_of,
)

PLENTY = 64 << 30
# Keys that can change without a line of their own.
FOLLOWERS = ("/conf/", "ip_forward", "vm/dirty_", "vm/overcommit_", "tcp_allowed_congestion")
LOADERS = {"next_boot": SYSTEMD, "procps": PROCPS}


@pytest.fixture(scope="module")
def interface():
    run("ip", "link", "add", "eth0.100", "type", "veth", "peer", "name", "other")
    yield
    run("ip", "link", "delete", "eth0.100")


@pytest.fixture
def fresh(interface):
    # As with PLENTY of RAM: the guest's is too little for 7.3's default.
    default = keys.lookup("net/ipv4/tcp_rmem", VERSION).default
    with live.temporarily(live.path_of("net.ipv4.tcp_rmem"), default), blank_host() as values:
        yield values


def compare(fresh, context, loaders=LOADERS):
    """Hold both predictions to the real loaders; return the report and how much was compared."""
    report = auditing.audit(Target(ram=PLENTY))
    image = auditing.audit(Target(Root(), os.uname().release))
    compared = Counter()
    for label, loader in loaders.items():
        field = "procps" if loader == PROCPS else "next_boot"
        load(loader)
        found = values_of(fresh)
        put_back(fresh, found)
        named = {names.to_path(name) for name in report.settings}
        for path, value in found.items():
            if value == fresh[path] and path not in named:
                continue
            name = names.dotted(path)
            setting = report.settings.get(name)
            predicted = getattr(setting, field) if setting else None
            where = f"{context}: {label} of {name}: {setting}"
            if predicted is not None:
                assert predicted == printable(value), where
                compared[label] += 1
            elif not any(part in path for part in FOLLOWERS):
                assert value == fresh[path], where
                compared["untouched"] += bool(setting)
            offline = image.settings.get(name)
            # Seen as an image, the host does not tell which interfaces a pattern matches.
            if field == "next_boot" and offline and offline.verified and "/conf/" not in path:
                assert offline.next_boot == predicted, f"{where}, but as an image {offline}"
    return report, compared


def compare_trees(seeds, fresh, loaders=LOADERS):
    known = sysctl_trees.testable(fresh)
    total, mismatches = Counter(), []
    for seed in seeds:
        remove_files()
        sysctl_trees.plant(seed, known)
        try:
            total += compare(fresh, f"seed {seed}", loaders)[1]
        except AssertionError as error:
            mismatches.append(str(error))
            put_back(fresh)
    print(f"{len(seeds)} trees: {dict(total)}")
    assert not mismatches, "\n".join(mismatches)
    assert min(total[label] for label in loaders) > 3 * len(seeds)


def test_a_sample_of_random_trees(fresh):
    compare_trees(range(6), fresh)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 300, 25))
def test_300_random_trees(fresh, first):
    if not TRIXIE.exists():
        compare_trees(range(first, first + 25), fresh)
        pytest.skip("these agree, but trixie's systemd is missing: `make all-tools` unpacks it")
    compare_trees(range(first, first + 25), fresh, LOADERS | {"trixie": TRIXIES_SYSTEMD})


@pytest.mark.parametrize(
    "seeds", [range(2), pytest.param(range(2, 12), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_after_fix_systemd_sets_each_key_as_before(fresh, seeds):
    def booted():
        load(SYSTEMD)
        put_back(fresh, found := values_of(fresh))
        return found

    known, repaired, at_stake = sysctl_trees.testable(fresh), 0, 0
    for seed in seeds:
        remove_files()
        sysctl_trees.plant(seed, known)
        (LOCAL / "60-old.conf").write_text(sysctl_trees.repairable(seed, known))
        # An interface follows `default` only until it is written itself, as putting it back does.
        booted()
        before = booted()
        status, output = nostall("fix", "--guess")
        changed = {key: (before[key], now) for key, now in booted().items() if now != before[key]}
        assert (status < 2, changed) == (True, {}), f"seed {seed}: {changed}\n{output}"
        repaired += "Repaired" in output
        nostall("fix", "--guess", "--accept-all")
        at_stake += booted() != before
    print(f"{len(seeds)} trees: {repaired} repaired, and {at_stake} change with --accept-all")
    assert min(repaired, at_stake) >= len(seeds) // 2


def test_a_listing_of_this_kernels_defaults_is_quiet(fresh, tmp_path):
    (tmp_path / "saved.conf").write_text(run("sysctl", "--all"))
    status, output = nostall("check", tmp_path / "saved.conf")
    assert status == 0, output


def install_profiles(change=str.encode):
    for file in map(profiles.file_of, profiles.FILE_NAMES):
        (LOCAL / file.name).write_bytes(change(file.read_text()))


def without_comments(text):
    return "".join(line for line in text.splitlines(True) if line[0] not in "#\n")


def problems(report):
    return [finding for finding in report.findings if finding.severity != "note"]


@pytest.mark.parametrize(
    "change",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(" ", "\t").replace("\n", " \n  ").rstrip().encode(),
    ],
    ids=["as shipped", "CRLF", "tabs and stray spaces"],
)
def test_the_profiles_load_together_without_a_warning(fresh, change):
    install_profiles(change)
    report, compared = compare(fresh, "profiles")
    assert not problems(report)
    assert compared["next_boot"] == compared["procps"] == 8
    assert report.settings["net.ipv4.tcp_rmem"].next_boot == "8192 262144 536870912"
    assert report.settings["net.ipv4.tcp_notsent_lowat"].next_boot == "16384"
    assert load(SYSTEMD) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.encode("utf-8-sig"), "byte-order mark"),
        (lambda text: without_comments(text).encode("utf-8-sig"), "byte-order mark"),
        (lambda text: text.encode("utf-16"), "UTF-16"),
        (lambda text: text.encode("utf-16-be"), "UTF-16"),
        (lambda text: text.replace(" =", "\u00a0=").encode(), "no-break space"),
        (lambda text: text.replace("144 5", "144\u00a05").encode(), "no-break space"),
        (lambda text: text.replace("144 5", "144\u00a05").encode("latin-1"), "no-break space"),
        (lambda text: text.replace("\n", "\r").encode(), "carriage return"),
        (lambda text: text.upper().encode(), "Write net.ipv4.tcp_rmem"),
    ],
)
def test_where_the_loaders_trip_audit_says_so_and_why(fresh, change, cause):
    install_profiles(change)
    report, _ = compare(fresh, cause)
    assert any(cause in finding.message for finding in problems(report))


def test_an_algorithm_that_can_be_loaded_is_not_missing(fresh):
    (LOCAL / "a.conf").write_text(
        "net.ipv4.tcp_congestion_control = htcp\nnet.core.default_qdisc = cake\n"
    )
    report, _ = compare(fresh, "algorithms")
    assert [(f.code, f.key) for f in problems(report)] == [
        ("algorithm-missing", "net.core.default_qdisc")
    ]
    assert report.settings["net.ipv4.tcp_congestion_control"].next_boot == "htcp"


def test_a_new_container_gets_what_audit_says(fresh):
    install_profiles()
    (LOCAL / "80-more.conf").write_text(
        "net.ipv4.conf.all.rp_filter = 2\nnet.ipv6.conf.all.accept_ra = 0\nvm.swappiness = 7\n"
        "net.core.rmem_max = 1000000\nnet.core.somaxconn = 9000\n"
    )
    settings = auditing.audit(Target()).settings
    assert settings.pop("kernel.hung_task_panic").source == "/proc/cmdline:1"
    assert load(SYSTEMD) == 0
    del settings["net.core.default_qdisc"]  # shared, and hidden from a container
    if KERNEL < (6, 12):
        del settings["net.core.rmem_max"]
    found = run("unshare", "--net", "sysctl", "--values", *settings).replace("\t", " ")
    assert found.splitlines() == [setting.container for setting in settings.values()]
    assert keys.lookup("net/core/default_qdisc").container == "shared"
