# SPDX-License-Identifier: GPL-2.0-only
"""nostall flows"""

from __future__ import annotations

import ipaddress
import os
import sys

import click

from nostall.cli.output import in_json, json_option, show
from nostall.errors import NostallError
from nostall.flows import display, remedies
from nostall.flows.report import report
from nostall.flows.watching import sampling
from nostall.flows.watching.choosing import Selection
from nostall.proc import namespaces
from nostall.ranges import FiniteRange
from nostall.text import counted

duration_option = click.option(
    "--duration",
    "seconds",
    type=FiniteRange(0.5, 3600),
    default=3.0,
    show_default=True,
    metavar="SECONDS",
    help="How long to watch.",
)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        network = ipaddress.ip_network(text.strip().strip("[]"), strict=False)
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not an address or a network, such as 192.0.2.7 or 2001:db8::/32"
        ) from None
    # Connections show such an address as IPv4.
    if network.version == 6 and (mapped := network.network_address.ipv4_mapped):
        return ipaddress.ip_network((mapped, network.prefixlen - 96))
    return network


@click.command()
@duration_option
@click.option(
    "--top", type=click.IntRange(1, 200), default=10, show_default=True, help="How many to show."
)
@click.option("--peer", metavar="ADDRESS|NET", type=_network, help="Only those with this peer.")
@click.option("--port", type=click.IntRange(1, 65535), help="Only those with it at either end.")
@click.option("--all-namespaces", is_flag=True, help="Containers' too. This needs root.")
@json_option
def flows(
    seconds: float,
    top: int,
    peer: ipaddress.IPv4Network | ipaddress.IPv6Network | None,
    port: int | None,
    all_namespaces: bool,
    as_json: bool,
) -> None:
    """Say what holds the busiest TCP connections down, and what to do. Changes nothing.

    The exit status is 1 if a setting, a queue or a limit on this host holds one of them down.
    """
    if all_namespaces and os.geteuid():
        raise NostallError("only root can enter other namespaces: run this with sudo")
    others = namespaces.others() if all_namespaces or not os.geteuid() else []
    places = [namespaces.OWN, *(others if all_namespaces else ())]
    watch = sampling.watch(seconds, Selection(top, peer, port), places)
    if others and not all_namespaces:
        left_out = f"{counted(len(others), 'other network namespace')}, which --all-namespaces adds"
        watch = watch._replace(unseen=[*watch.unseen, left_out])
    result = report(watch, seconds, top, remedies.this_machine(watch.host))
    show(in_json(result.as_json()) if as_json else display.report_lines(result))
    sys.exit(int(any(flow.cause.is_on_this_host for flow in result.flows)))
