# SPDX-License-Identifier: GPL-2.0-only
"""How often `doctor` is right, on random cases with real programs.

    nostall vm run --flavour debian --clock instructions -- \\
        python -m nostall_bench.flows.generated SEED [--rounds N] [--record FILE.json.xz]

It is asked inside the namespace of one end, and so sees what that host would.
"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from nostall import process
from nostall.doctor import examination
from nostall.doctor.check import Finding
from nostall.doctor.checks import CHECKS
from nostall.flows.report import Report
from nostall.flows.rules.limits import Cause
from nostall.lab.vm.initramfs import inside_lab
from nostall.proc import namespaces
from nostall.sysctl.host import live
from nostall_bench.flows import cases, planting, programs, recordings
from nostall_bench.flows.cases import KINDS, Case, Question
from nostall_bench.net.network import Network

SECONDS = 3
OUTCOMES = ("right", "unknown", "wrong", "not reached")


def ask(net: Network, question: Question, case: Case) -> tuple[Report, Sequence[Finding]]:
    with (
        planting.planted(net, case) as cgroup,
        programs.transfer(net, case, cgroup),
        namespaces.entered(planting.place(getattr(net, question.end))),
    ):
        # The sysctl files are the host's, and no part of a case.
        passing = [check for check in CHECKS if not check.standing]
        result = examination.judge(examination.look(SECONDS, None), passing)
    assert result.traffic
    return result.traffic, result.findings


def outcome(question: Question, case: Case, traffic: Report, findings: Sequence[Finding]) -> str:
    """Right takes both the limit and the finding, and no finding that is untrue."""
    if is_short := case.kind.startswith("short"):
        cause = traffic.services[0].verdict.cause if traffic.services else Cause.UNKNOWN
    else:
        cause = traffic.flows[0].cause if traffic.flows else Cause.UNKNOWN
    codes, right = {finding.code for finding in findings}, getattr(KINDS[case.kind], question.end)
    if codes - {*question.codes, *cases.ALSO_TRUE.get(case.kind, ())}:
        return "wrong"
    if traffic.flows and not is_short and not case.is_reached_at(traffic.flows[0].found.rate):
        return "not reached"
    if right and cause is Cause.UNKNOWN:
        return "unknown"
    told = not question.codes or codes & set(question.codes)
    return "right" if told and right in (None, cause.limit) else "wrong"


def table(scores: dict[str, Counter[str]]) -> str:
    rows = {**scores, "All": sum(scores.values(), Counter[str]())}
    lines = [f"| Planted | {' | '.join(OUTCOMES)} |", "|---" * (1 + len(OUTCOMES)) + "|"]
    lines += (
        f"| {kind} | {' | '.join(str(row[o]) for o in OUTCOMES)} |" for kind, row in rows.items()
    )
    return "\n".join(lines)


@click.command()
@click.argument("seed", type=int)
@click.option("--rounds", default=3, show_default=True, help=f"Of {len(cases.QUESTIONS)} cases.")
@click.option("--record", type=click.Path(path_type=Path), help="Keep the busiest flows' samples.")
def main(seed: int, rounds: int, record: Path | None) -> None:
    """Exits with 1 unless 90% are right, and at most 1% wrong."""
    if not inside_lab():
        raise click.UsageError("this writes sysctls: run it with `nostall vm run`")
    process.require(*programs.NEEDED)
    click.echo(f"Linux {os.uname().release}, seed {seed}")
    scores: dict[str, Counter[str]] = {}
    recorded = []
    # With the same addresses each time, the emulator translates a program only once.
    fixed = live.temporarily(live.path_of("kernel.randomize_va_space"), "0")
    with fixed, planting.path() as net:
        for question, case in cases.generate(seed, rounds):
            traffic, findings = ask(net, question, case)
            result = outcome(question, case, traffic, findings)
            scores.setdefault(case.kind, Counter())[result] += 1
            said = [flow.cause.limit for flow in traffic.flows[:1]] + [f.code for f in findings]
            click.echo(f"{result}: {question.end} of {tuple(case)}: {' '.join(said)}", err=True)
            if record and traffic.flows and not case.kind.startswith("short"):
                recorded.append((case, {question.end: traffic.flows[0].connection.observation}))
    if record:
        recordings.save(record, seed, recorded)
    click.echo(table(scores))
    total = sum(scores.values(), Counter[str]())
    reached = total.total() - total["not reached"]
    raise SystemExit(total["right"] < 0.9 * reached or total["wrong"] > 0.01 * reached)


if __name__ == "__main__":
    main()
