# SPDX-License-Identifier: GPL-2.0-only
"""Findings about keys that a service writes after the files were loaded."""

from __future__ import annotations

from collections.abc import Iterator

from nostall.sysctl.audit.findings import Finding, about_file, about_key
from nostall.sysctl.audit.rules import protections
from nostall.sysctl.files.syntax import Line
from nostall.sysctl.keys import values
from nostall.sysctl.predict.prediction import Prediction
from nostall.text import quoted

# Each with the field of kube-proxy's configuration that, at 0, makes it leave the key alone.
_KUBE_PROXY = {
    "net/nf_conntrack_max": "maxPerCore",
    "net/netfilter/nf_conntrack_max": "maxPerCore",
    "net/netfilter/nf_conntrack_tcp_timeout_established": "tcpEstablishedTimeout",
    "net/netfilter/nf_conntrack_tcp_timeout_close_wait": "tcpCloseWaitTimeout",
}
_SERVICES = {
    "ufw": "ufw then loads {place}, which makes this {value}. {remedy}",
    "docker": "Docker turns on net.ipv4.ip_forward as it starts, which makes this {value}. Delete "
    'the line, or, if no container needs the network, set "ip-forward": false in daemon.json.',
    "kubelet": "kubelet sets this to {value} as it starts, or with protectKernelDefaults refuses "
    "to start. Delete the line, or give it that value.",
}


def judge(prediction: Prediction) -> Iterator[Finding]:
    tuners = prediction.host.tuners
    for file, folder in tuners.tuned.misplaced:
        message = f"This TuneD does not look here for its active profile. Move it to {folder}."
        yield about_file("never-read", file, message)
    for path, field in _KUBE_PROXY.items():
        # Also where the module comes too late for the line: kube-proxy loads it.
        if tuners.kube_proxy and (line := prediction.winner(path)):
            message = (
                "If kube-proxy runs here, it sets this key at each start. For this line to hold, "
                f"set conntrack.{field} to 0 in kube-proxy's configuration."
            )
            yield about_key("owned-by-kubelet", line, path, message, mild=True)
    if not (tuners.paths or tuners.bpftune or prediction.rewrites):
        return
    for path, value in prediction.boot.values.items():
        if line := prediction.winner(path):
            vendor = line.file in prediction.vendor_files
            for code, message, mild in _of_key(path, value, line, prediction):
                yield about_key(code, line, path, message, mild=mild or vendor)


def _of_key(
    path: str, value: str, line: Line, prediction: Prediction
) -> Iterator[tuple[str, str, bool]]:
    host, final = prediction.host, prediction.settled.values[path]
    writer, last = prediction.rewrites.get(path) or (None, line)
    kept = values.same(value, final)
    if writer in _SERVICES and not kept:
        remedy = protections.remedy(path, line, final, "Set it there, or delete that line.")
        message = _SERVICES[writer].format(place=last.place, value=quoted(final), remedy=remedy)
        yield f"owned-by-{writer}", message, False
    elif writer == "reload" and not kept and last != line:
        message = (
            "After boot TuneD loads the files in /etc and /run again, and not those in /usr/lib, "
            f"so {last.place} then sets {quoted(final)}. "
            + protections.remedy(path, line, final, "Delete that line, or change it.")
        )
        yield "owned-by-tuned", message, False
    elif tuned := host.tuners.tuned.settings.get(path):
        wins = writer != "reload" and (not kept or "${" in tuned.value)
        remedy = "Keep the key in one place."
        if wins:
            remedy = protections.remedy(path, line, final, "Set the key there, or delete it there.")
            result = f"TuneD wins, from {tuned.file}:{tuned.line}"
        elif writer == "reload" and not values.same(value, tuned.value):
            result = "TuneD then loads this file again, so it wins"
        else:
            result = "The two agree"
        message = (
            f"TuneD's profile {tuned.profile} sets {quoted(tuned.value)} after boot. {result}. "
            + remedy
        )
        yield "owned-by-tuned", message, not wins
    elif writer == "tuned" and not kept:
        message = f"TuneD's {last.place} then makes this {quoted(final)}. Keep one of the two."
        yield "owned-by-tuned", message, False
    if host.tuners.bpftune and (key := host.key(path)) and key.bpftune:
        message = (
            "bpftune changes this key as the host runs, so the line gives only its first "
            "value. Delete the line, or turn off that tuner."
        )
        yield "owned-by-bpftune", message, False
