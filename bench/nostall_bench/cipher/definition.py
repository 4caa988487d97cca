# SPDX-License-Identifier: GPL-2.0-only
"""The cipher harness, put together."""

from nostall_bench.cipher import scenario, summary
from nostall_bench.cipher.settings import CipherSettings, Run
from nostall_bench.harness import Harness, Summary
from nostall_bench.options import command_of

CIPHER = Harness(
    CipherSettings,
    Run,
    scenario.run,
    Summary(
        "Disk encryption: the cipher alone",
        summary.verdict,
        summary.series,
        pairs=[("upstream", "sector-loop"), ("upstream", "page-call"), ("floor", "page-call")],
        plots=summary.draw,
        words=summary.WORDS,
    ),
    command_of(
        CipherSettings,
        "Time the kernel's AES-XTS code on this CPU, with no root and no guest.\n\n"
        "It compiles parts of the lab's Linux 6.12, which takes a few minutes the first time.",
    ),
    changes_machine=False,
)
HARNESSES = (CIPHER,)
