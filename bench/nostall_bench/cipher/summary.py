# SPDX-License-Identifier: GPL-2.0-only
"""The figures, verdict and plots of a cipher result."""

from collections.abc import Iterator
from statistics import median

from nostall_bench.cipher.settings import Run
from nostall_bench.harness import Plot
from nostall_bench.records import Result
from nostall_bench.report import plots
from nostall_bench.run import rounds
from nostall_bench.series import Metric, Series
from nostall_bench.words import Term, Words

ENCRYPT = Metric("time to encrypt", "ns", more_is_better=False)
DECRYPT = Metric("time to decrypt", "ns", more_is_better=False)
WORDS = Words(
    "This builds the kernel's own dm-crypt loop and AES-256-XTS code into a program, and times "
    "one 4 KiB page on this machine's CPU.",
    {
        "upstream": Term("upstream's loop", "One request for each 512-byte sector."),
        "sector-loop": Term("force_inline", "The same requests, from a tighter loop."),
        "page-call": Term(
            "a page in one call", "force_inline on a kernel that has the aesni patches too."
        ),
        "floor": Term("the floor", "The page as one 4096-byte sector, which is another format."),
    },
)
LEFT_OUT = (
    "Each way gave the bytes of upstream's loop. Left out: the block layer, the disk, cache "
    "misses, retpolines, and saving a task's vector registers."
)


def series(result: Result[Run]) -> list[Series]:
    return rounds.series_of(
        result,
        "4 KiB page",
        {ENCRYPT: lambda run: run["encrypt_ns"], DECRYPT: lambda run: run["decrypt_ns"]},
    )


def verdict(result: Result[Run]) -> list[str]:
    both = {
        variant: [run["encrypt_ns"] + run["decrypt_ns"] for run in runs]
        for variant, runs in rounds.by_variant(result).items()
    }
    if not both.keys() >= {"upstream", "page-call", "floor"}:
        return []

    def ratio(slow: str, fast: str) -> float:
        return median(a / b for a, b in zip(both[slow], both[fast], strict=False))

    first = result["runs"][0]
    return [
        f"A page in one call is {ratio('upstream', 'page-call'):.2f} times as fast as upstream's "
        f"loop, and takes {ratio('page-call', 'floor'):.2f} times as long as the floor "
        f"({result['environment']['cpu']}; {first['driver']}, built from {first['linux']}).",
        LEFT_OUT,
    ]


def draw(result: Result[Run]) -> Iterator[Plot]:
    for metric in (ENCRYPT, DECRYPT):
        values = {each.variant: each.values for each in series(result) if each.metric == metric}
        caption = f"The {metric.name} a page."
        yield plots.each_run(caption, metric.unit, WORDS.keyed(values), {})
