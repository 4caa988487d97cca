# SPDX-License-Identifier: GPL-2.0-only
"""What the TCP patches' Makefile makes of kernels that the lab does not boot."""

import pytest

from nostall.files import data_dir
from nostall.process import run


def chooser(name, in_softirq):
    return f"static inline gfp_t {name}(void)\n{{\n\treturn busy ? {in_softirq} : GFP_KERNEL;\n}}\n"


@pytest.mark.parametrize("in_softirq", [None, "GFP_NOWAIT", "GFP_ATOMIC"])
def test_only_an_atomic_charge_counts_as_one_that_a_full_cgroup_takes(tmp_path, in_softirq):
    ours = chooser("gfp_memcg_charge", in_softirq) if in_softirq else ""
    other = chooser("gfp_any", "GFP_ATOMIC")
    (tmp_path / "include/net").mkdir(parents=True)
    (tmp_path / "include/net/sock.h").write_text(other + ours + other)
    (makefile,) = data_dir().glob("patches/source/tcp/01-*/files/net/ipv4/tcp_collapse/Makefile")
    flags = run("make", "-sf", makefile, f"srctree={tmp_path}", "--eval=show:; echo $(ccflags-y)")
    assert ("-DHAVE_atomic_memcg_charge" in flags.split()) == (in_softirq == "GFP_ATOMIC")
