# SPDX-License-Identifier: GPL-2.0-only
"""Seeded random configuration trees: good lines, and the ways in which people get them wrong."""

import random
from pathlib import Path

from nostall.sysctl import keys
from nostall.sysctl.keys import names, values
from sysctl_host import FOLDERS, LOCAL, SYSCTL_CONF, VERSION

# Outside these ranges the guest could not go on running the test.
SAFE = {
    "fs/file-max": (10**5, 10**9),
    "fs/nr_open": (10**4, 10**6),
    "kernel/pid_max": (40000, 4194304),
    "vm/dirty_writeback_centisecs": (100, 3000),
    "vm/max_map_count": (40000, 10**6),
    "vm/min_free_kbytes": (4096, 65536),
    "vm/overcommit_memory": (0, 1),
}
# Keys that bear on one another, which a uniform choice would seldom bring together.
GROUPS = [
    "vm/dirty_bytes vm/dirty_ratio vm/dirty_background_bytes vm/dirty_background_ratio",
    "vm/overcommit_kbytes vm/overcommit_ratio",
    "net/ipv4/ip_local_port_range net/ipv4/ip_unprivileged_port_start",
    "net/ipv4/tcp_reordering net/ipv4/tcp_max_reordering",
    "net/ipv4/ip_forward net/ipv4/conf/all/forwarding net/ipv4/conf/all/accept_redirects "
    "net/ipv4/conf/eth0.100/forwarding net/ipv4/conf/default/forwarding",
    "net/ipv6/conf/all/forwarding net/ipv6/conf/default/forwarding net/ipv6/conf/lo/forwarding",
    "net/ipv4/conf/all/rp_filter net/ipv4/conf/default/rp_filter net/ipv4/conf/eth0.100/rp_filter",
    "net/ipv4/tcp_rmem net/ipv4/tcp_wmem net/ipv4/tcp_mem net/ipv4/ping_group_range",
    "net/ipv4/tcp_congestion_control net/core/default_qdisc net/ipv4/ip_local_reserved_ports",
]
FILE_NAMES = [
    *("10-a.conf", "10-B.conf", "9-late.conf", "50-x.conf", "50_x.conf", "99-z.conf", "zz.conf"),
    *("\u00e9.conf", "with space.conf", ".hidden.conf", "70-old.conf.bak", "80-no-suffix"),
]
EDGES = [0, 1, 2, 3, 8, 31, 100, 255, 256, 1000, 1024, 2000, 4096, 8192, 65535, 65536, 2147484]
EDGES += [2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64, -1, -2, -(2**31)]
WORDS = {
    "congestion": ["cubic", "bbr", "reno", "htcp", "vegas", "BBR", "nonesuch", ""],
    "qdisc": ["fq", "fq_codel", "pfifo_fast", "pfifo", "netem", "cake", "FQ", ""],
    "ports": ["", "8080", "80,81,82", "9000-9010,22", "1-3,2-9,", "9-1", "80, 81", "70000", "010"],
    "text": ["core", "/var/crash/%e.%p", "a  b", "x" * 140, "caf\u00e9", ""],
}
BOTCHES = ['"{}"', "'{}'", "{} # why", "{}# why", "{} ; why", "{};", "{}M", "{} MB", "{}\u00a0"]
BOTCHES += ["{} 7", "+{}", "{}\f", "\u00a0{}", "{}.0"]


def testable(paths):
    """Keys whose values we predict, and that the test can put back."""
    return [
        path
        for path in paths
        if (key := keys.lookup(path, VERSION)).type not in values.UNPREDICTED_TYPES
        and (not key.one_way or "disable_ipv6" in path)
    ]


def number(rng, path, key):
    if path in SAFE:
        return str(rng.randint(*SAFE[path]))
    bounds = [n + step for n in (key.min, key.max) if n is not None for step in (-1, 0, 1)]
    low = key.min or 0
    usual = rng.randint(low, min(key.max or 2**31, low + rng.choice([1, 200, 70000, 2**26])))
    chosen = rng.choice([usual] * 5 + [rng.choice(EDGES), rng.choice(bounds or EDGES)])
    return rng.choice([f"{chosen}"] * 10 + [f"0{chosen}", hex(chosen), f"{chosen:,}"])


def value(rng, path):
    key = keys.lookup(path, VERSION)
    if key.type in WORDS:
        text = rng.choice(WORDS[key.type])
    elif key.default and rng.random() < 0.1:
        text = key.default
    else:
        count = rng.choice([key.fields] * 8 + [rng.randint(0, key.fields + 1)])
        text = rng.choice([" ", " ", "\t", "   "]).join(
            number(rng, path, key) for _ in range(count)
        )
    return rng.choice(BOTCHES).format(text) if text and rng.random() < 0.15 else text


def name(rng, path):
    parts = path.split("/")
    if len(parts) == 5 and parts[2] == "conf" and rng.random() < 0.35:
        parts[3] = rng.choice(["*", "*", "e*", "[ad]*", "l?", "[!a]*", "{lo,eth*}", "none*"])
    path = "/".join(parts)
    dotted = names.dotted(path)
    odd = [path, path, f"/{path}", dotted.upper(), f"{dotted}.", dotted.replace(".", "..", 1)]
    return rng.choice([dotted] * 30 + odd + [dotted[:-1] + "Q", f"{dotted}\u00a0"])


def line(rng, paths):
    path = rng.choice(paths)
    key, text = name(rng, path), value(rng, path)
    return rng.choice(
        [f"{key} = {text}"] * 10
        + [f"{key}={text}"] * 4
        + [f" \t{key}\t=  {text} \t", f"-{key} = {text}", f"- {key} = {text}", f"-{key}"]
        + [f"{key} {text}", f"# {key} = {text}", f";{key} = {text}", ""]
    )


def content(rng, paths):
    end = rng.choice(["\n"] * 16 + ["\r\n"] * 3 + ["\r"])
    text = end.join(line(rng, paths) for _ in range(rng.randint(0, 12))) + rng.choice([end, ""])
    return text.encode(rng.choice(["utf-8"] * 20 + ["utf-8-sig", "utf-16", "latin-1"]))


def repairable(seed, known):
    """Lines of each form that `fix` repairs: some act already, and most are dead."""
    rng = random.Random(seed)
    forms = ["{0}: {1}", "sysctl -w {0}={1}", '{0} = "{1}"', "{0} = {1} # why", "{0} = {1};"]
    forms += ["{0} = {2}\n{0} = {1}", "{0} = {1}\nsysctl -w {0}={2}", "// {0} = {1}"]
    paths = [path for path in known if keys.lookup(path, VERSION).type in values.NUMBER_TYPES]
    return "".join(
        form.format(names.dotted(path), value(rng, path), value(rng, path)) + "\n"
        for form, path in zip(forms * 2, rng.sample(paths, 2 * len(forms)), strict=True)
    )


def plant(seed, known):
    rng = random.Random(seed)
    paths = rng.sample(known, 8) + " ".join(rng.sample(GROUPS, 2)).split()
    for _ in range(rng.randint(2, 9)):
        file = rng.choice([LOCAL, *FOLDERS]) / rng.choice(FILE_NAMES)
        file.unlink(missing_ok=True)
        kind = rng.random()
        if kind < 0.12:
            file.symlink_to(rng.choice(["/dev/null", "/dev/null", "nowhere", file.name]))
        elif kind < 0.2:
            (target := Path(file.parent, f"{file.name}.target")).write_bytes(content(rng, paths))
            file.symlink_to(rng.choice([target, target.name]))
        else:
            file.write_bytes(content(rng, paths))
    if rng.random() < 0.6:
        SYSCTL_CONF.write_bytes(content(rng, paths))
        if rng.random() < 0.6:
            (LOCAL / "99-sysctl.conf").symlink_to("../sysctl.conf")
