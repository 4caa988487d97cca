# SPDX-License-Identifier: GPL-2.0-only
"""The TCP reports' words for their columns, figures and rows."""

from collections import Counter
from dataclasses import replace

from nostall.sysctl.files.profiles import COLLAPSE_LIMIT_KEY
from nostall_bench import schema
from nostall_bench.records import Result
from nostall_bench.tcp.report import figures
from nostall_bench.tcp.rows import MIB, Row
from nostall_bench.tcp.runs import Run
from nostall_bench.words import Term, Words

_COLLAPSE = (
    "When a TCP receive buffer overflows, Linux collapses it: it copies what is queued into less "
    "memory, and that CPU stalls until it is done."
)

WORDS = Words(
    f"{_COLLAPSE} The patch adds a limit, above which that is done a slice at a time. This sends "
    "over virtual links into a large buffer, and times those stalls.",
    variants={
        "off": Term("limit off", "The whole buffer is collapsed at once, as without the patch."),
        "skip": Term(
            "drop instead (Cloudflare's method)",
            "Above the limit, nothing is collapsed, and the arriving packet is dropped.",
        ),
        "ours": Term(
            "limit on", "Above the limit, the buffer is collapsed a small slice at a time."
        ),
        "before": Term("small buffers", "Cloudflare's published settings before their tuning."),
        "long-fat-path": Term("large buffers", "The sysctls of the long-fat-path profile."),
    },
    figures={
        figures.LONGEST.name: Term(
            "longest stall", "The longest that TCP held a CPU to make room for one packet."
        ),
        figures.BYSTANDER.name: Term(
            "another flow's worst wait",
            "The longest round trip of a small, unrelated flow on the same CPU.",
        ),
        figures.GOODPUT.name: Term(
            "throughput", "The data that arrived at full speed, once the flow had got going."
        ),
    },
    others=(Term("the limit", f"The patch's sysctl, {COLLAPSE_LIMIT_KEY}."),),
)
CALIBRATION_WORDS = replace(
    WORDS,
    about=f"{_COLLAPSE} Above the limit, it does so a slice at a time. This provokes the worst "
    "stalls that we know of, to find the largest limit that keeps them short.",
)
PATH_WORDS = replace(
    WORDS,
    about=f"{_COLLAPSE} This reads from `nostall bench daemon`, fast and slow by turns, with the "
    "host's own sysctls.",
)

# By a row's trigger or workload: its words in the row's name, and what it does.
CAUSES = {
    "small-writes": Term(
        "tiny writes", "While the reader is slow, the sender writes 100 bytes at a time."
    ),
    "mtu-drop": Term(
        "MTU drops", "As the reader first slows, the path's MTU drops from 9000 to 1500."
    ),
    "lower-rcvbuf": Term("reader halves it", "As it first slows, the reader halves SO_RCVBUF."),
    "offloads-off": Term(
        "provoked",
        "We force the overflow: as the reader first slows, the sender's offloads are turned off, "
        "so that each packet takes more memory.",
    ),
    "gaps": Term("provoked by gaps", "A hostile peer sends every fourth byte."),
    "overlaps": Term(
        "provoked by overlaps", "A hostile peer sends tiny overlapping packets behind a hole."
    ),
    "runs": Term(
        "provoked by short runs", "A hostile peer sends tiny overlapping packets, with some gaps."
    ),
    "connections": Term("short connections", "Each is over loopback, and carries one byte."),
    "reader": Term("slow reader", "The reader is fast and slow by turns, and nothing is provoked."),
    "iperf3": Term("steady flow", "The reader always keeps up."),
}


def cause(row: Row) -> Term:
    return CAUSES[row.workload if row.trigger == "none" else row.trigger]


def rows_of(result: Result[Run]) -> dict[str, Row]:
    saved = {run["cell"]["row"]["name"]: run["cell"]["row"] for run in result["runs"]}
    return {name: schema.read(Row, row, "row") for name, row in saved.items()}


def case_terms(result: Result[Run]) -> list[Term]:
    return list(dict.fromkeys(map(cause, rows_of(result).values())))


def describe(row: Row) -> str:
    """Its buffer and cause, and how its path differs from the usual one."""
    details = (
        (row.rtt_ms != Row.rtt_ms, f"{row.rtt_ms:g} ms round trip"),
        (row.rate_mbit != Row.rate_mbit, f"{row.rate_mbit} Mb/s link"),
        (row.win_scale is not None, f"tcp_adv_win_scale {row.win_scale}"),
        (row.loss_percent, f"{row.loss_percent:g}% loss"),
        (row.reorder_percent, f"{row.reorder_percent:g}% reordered"),
        (row.congestion != Row.congestion, row.congestion.upper()),
        (row.ipv6, "IPv6"),
        (row.flows != 1, f"{row.flows} flows"),
        (row.deep_backlog, "netdev_max_backlog raised"),
    )
    # Where two sets of sysctls are compared, each has a buffer of its own.
    buffer = [] if row.compares_profiles else [f"{row.buffer_bytes / MIB:g} MiB buffer"]
    return ", ".join([*buffer, cause(row).words, *(text for differs, text in details if differs)])


def cases(result: Result[Run]) -> dict[str, str]:
    """Rows that would read alike get their phases too, and failing that their names."""
    rows = rows_of(result)
    found = {name: describe(row) for name, row in rows.items()}
    phases = {n: f"{r.fast_seconds} s fast and {r.slow_seconds} s slow" for n, r in rows.items()}
    for more in (phases, {name: name for name in rows}):
        uses = Counter(found.values())
        found = {n: f"{text}, {more[n]}" if uses[text] > 1 else text for n, text in found.items()}
    return found
