# SPDX-License-Identifier: GPL-2.0-only
"""The window that a sized file gives. In the lab: `python -m nostall_bench.sysctl.window`."""

import re

import click

from nostall import process
from nostall.errors import NostallError
from nostall.lab.vm.initramfs import inside_lab
from nostall.sysctl import keys
from nostall.sysctl.host import facts
from nostall.sysctl.sizing import output, refusal
from nostall.sysctl.sizing.arithmetic import Sizing
from nostall.sysctl.sizing.need import Need
from nostall_bench.net import transfer, tuning
from nostall_bench.net.network import Network, long_path

# The sender's features to turn off: none, so that packets arrive merged; segmentation, so that
# they arrive one at a time; and scatter-gather too, so that each has a buffer of its own.
PACKETS = {"offloaded": (), "paged": ("tso", "gso"), "linear": ("tso", "gso", "sg")}
LAST_SECONDS = 2


def measure(sized: Sizing, packets: str, seconds: int) -> tuple[int, float]:
    """The largest window that the sender was offered, and the goodput at the end in Mb/s."""
    with long_path(sized.need.rtt * 1e3, round(sized.need.rate / 1e6)) as network:
        own = [f"{key}={text}" for key, text, _ in output.settings(sized) if "tcp_mem" not in key]
        for end in (network.sender, network.receiver):
            end.run("sysctl", "--ignore", *own)
        if features := PACKETS[packets]:
            network.provoke(features)
        return _transfer(network, seconds)


def _transfer(network: Network, seconds: int) -> tuple[int, float]:
    windows, samples = [0], []
    with transfer.flat_out(network, seconds) as each_second:
        for sample in each_second:
            samples.append(sample)
            sockets = network.sender.run("ss", "--tcp", "--info")
            windows += map(int, re.findall(r"snd_wnd:(\d+)", sockets))
    return max(windows), transfer.rate_mbit(samples[-LAST_SECONDS:]) or 0


@click.command()
@click.option("--rtt-ms", type=click.IntRange(1, 2000), default=300, show_default=True)
@click.option("--rate-mbit", type=click.IntRange(1), default=400, show_default=True)
@click.option("--seconds", type=click.IntRange(LAST_SECONDS), default=10, show_default=True)
@click.option("--overhead", type=click.IntRange(1, 8), multiple=True, default=(1, 2, 4))
@click.option("--packets", type=click.Choice(list(PACKETS)), multiple=True, default=tuple(PACKETS))
def main(
    rtt_ms: int, rate_mbit: int, seconds: int, overhead: tuple[int, ...], packets: tuple[str, ...]
) -> None:
    """Print the window and goodput for each kind of packet and size of buffer."""
    if not inside_lab():
        raise NostallError("this changes sysctls: run it under `nostall vm run`")
    version = keys.parse_version(facts.running_release())
    click.echo(f"Linux {facts.running_release()}, {rtt_ms} ms, {rate_mbit} Mb/s")
    with tuning.for_long_paths():
        for kind in packets:
            for factor in overhead:
                need = Need(rtt_ms / 1e3, rate_mbit * 1e6, 1, 1 << 40, version)
                sized = refusal.size(need._replace(overhead=factor))
                window, goodput = measure(sized, kind, seconds)
                click.echo(
                    f"{kind:10} buffer {sized.receive_buffer >> 20:4} MiB, wanted window "
                    f"{sized.window >> 20} MiB: offered {window / 2**20:.1f} MiB, "
                    f"{goodput:.0f} Mb/s"
                )


if __name__ == "__main__":
    process.run_program(main)
