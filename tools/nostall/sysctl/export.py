# SPDX-License-Identifier: GPL-2.0-only
"""A profile or file in another tool's form."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from nostall.errors import CheckFailedError
from nostall.sysctl import keys, names, profiles, rules, syntax, values
from nostall.sysctl.change import installed_name
from nostall.sysctl.findings import RefusedError
from nostall.sysctl.host import LIMIT, Target
from nostall.sysctl.keys import Key
from nostall.sysctl.prediction import predict
from nostall.sysctl.root import Root
from nostall.sysctl.sources import LOCAL_FOLDER, File, Sources, in_boot_order
from nostall.sysctl.syntax import Line
from nostall.text import decode, printable

# Faults that would go along into the export, whatever host it is for.
_FAULTS = ("misread", "too-few-fields", "misspelt-key")


class Item(NamedTuple):
    line: Line
    name: str
    value: str
    key: Key | None


class Export(NamedTuple):
    text: str
    remarks: Sequence[str] = ()  # also in the text, as comments


def export(tool: str, files: Sequence[File], kernel: str | None) -> Export:
    items = _items(files, kernel)
    return TOOLS[tool](in_boot_order(files), items)


def _items(files: Sequence[File], kernel: str | None) -> list[Item]:
    # The export is for other machines, so this one's kernel and modules have no say.
    target = Target(Root.empty(), kernel)
    prediction = predict(Sources.of(files), target, whole_host=False)
    if faults := [
        finding
        for finding in rules.judge(prediction)
        if (finding.severity == "error" and finding.code != "algorithm-missing")
        or (finding.severity == "warning" and finding.code in _FAULTS)
    ]:
        raise RefusedError("nothing was exported. Correct the lines above", faults)

    items = {}
    for (line, _, text), outcome, _ in prediction.boot.writes:
        # A pattern stays a pattern: what it matches depends on the machine.
        key = keys.lookup(line.path, prediction.host.version)
        if key and key.secret:
            raise _refusal(line, "it is a secret. Move it to a file of its own")
        if not text.replace("\t", " ").isprintable():
            raise _refusal(line, "its value has a control character or is not UTF-8. Retype it")
        value = outcome.value if outcome.value is not None and outcome.certain else text
        items[line.path] = Item(line, names.dotted(line.path), values.normalised(key, value), key)
    return list(items.values())


def _refusal(line: Line, reason: str) -> CheckFailedError:
    name = names.dotted(line.path)
    return CheckFailedError(printable(f"cannot export {name} at {line.place}: {reason}"))


def _plain_name(file: File) -> str:
    """A name in which no tool finds a pattern, a variable or a template."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", installed_name(file))


def _heading(files: Sequence[File], items: Sequence[Item], use: str) -> list[str]:
    lines = [f"# Made by `nostall sysctl export` from {', '.join(map(_plain_name, files))}."]
    if any(item.line.path == LIMIT for item in items):
        lines.insert(0, "# Needs the nostall TCP patch on the host.")
    return [*lines, f"# {use}"]


def _yaml(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def tuned(files: Sequence[File], items: Sequence[Item]) -> Export:
    use = "Save as /etc/tuned/nostall/tuned.conf, and add nostall to `tuned-adm profile`."
    lines = [*_heading(files, items, use), "[main]", "summary=Exported by nostall", "", "[sysctl]"]
    for item in items:
        if not re.fullmatch(r"[\w.-]+", item.name):
            raise _refusal(
                item.line,
                "TuneD has no patterns, and no dots in an interface's name. Keep it in sysctl.d",
            )
        lines.append(f"{item.name}={_tuned_value(item)}")
    return Export("\n".join(lines) + "\n")


def _tuned_value(item: Item) -> str:
    """TuneD expands ${name} and runs ${f:...}, unless a backslash comes first."""
    value, escaped = re.subn(r"\$\{(\w+|f:[^${}]*)\}", r"\\\g<0>", item.value)
    unsafe = escaped < item.value.count("${") or value.count("${f:") > 1 or "\\${" in item.value
    if unsafe or re.search(r"^[<>]|(^|\s)#", value):
        raise _refusal(
            item.line,
            "TuneD would take part of the value for a comment, comparison or function. Keep it "
            "in sysctl.d",
        )
    return f'"{value}"' if value.startswith('"') else value


def ansible(files: Sequence[File], items: Sequence[Item]) -> Export:
    lines = _heading(files, items, "Run with ansible-playbook; it needs only ansible-core.")
    lines += ["- name: Set sysctls", "  hosts: all", "  become: true", "  gather_facts: false"]
    lines.append("  tasks:")
    if any(item.line.path == LIMIT and not item.line.optional for item in items):
        lines += [
            "    - name: Stop unless the kernel has the nostall TCP patch",
            f"      ansible.builtin.command: sysctl {profiles.COLLAPSE_LIMIT_KEY}",
            "      changed_when: false",
        ]
    paths = [f"{LOCAL_FOLDER}/{_plain_name(file)}" for file in files]
    for number, (file, path) in enumerate(zip(files, paths)):
        lines += [
            f"    - name: Install {path}",
            "      ansible.builtin.copy:",
            f"        dest: {path}",
            "        mode: '0644'",
            # !unsafe keeps Ansible from taking any of the text for a template.
            "        content: !unsafe |2",
            *(f"          {line}".rstrip() for line in _file_lines(file)),
            f"      register: nostall_file_{number}",
        ]
    # Not a handler: after a failure, the next run would find the files in place and skip it.
    ignore = ["--ignore"] if any(item.line.optional for item in items) else []
    changed = " or ".join(f"nostall_file_{number}.changed" for number in range(len(files)))
    lines += [
        "    - name: Set the values now",
        f"      ansible.builtin.command: {' '.join(['sysctl', *ignore, '--load', *paths])}",
        f"      changed_when: {changed}",
    ]
    return Export("\n".join(lines) + "\n")


def _file_lines(file: File) -> Iterator[str]:
    for line in syntax.LINE_END.split(decode(file.content).replace("\0", "\n").rstrip("\r\n")):
        yield "\t".join(map(printable, line.split("\t")))


def _for_container(items: Sequence[Item]) -> tuple[list[Item], list[str]]:
    kept, remarks = [], []
    for item in items:
        path, key = item.line.path, item.key
        if names.is_pattern(path) or not re.fullmatch(r"[\w./-]+", item.name):
            why = "Only single keys with plain names can be set in a container."
        elif key.container == "shared" if key else not path.startswith(("net/", "fs/mqueue/")):
            why = "It cannot be set from a container: set it on the host."
        elif key and key.removed:
            why = f"Linux {key.removed} and later do not have it."
        else:
            kept.append(item)
            if not key:
                remarks.append(f"Not verified: whether a container can set {item.name}.")
            elif key.type == "congestion":
                remarks.append(
                    f"{item.value} must be in the host's net.ipv4.tcp_allowed_congestion_control."
                )
            continue
        remarks.append(printable(f"Left out: {item.name} = {item.value}. {why}"))
    return kept, remarks


def kubernetes(files: Sequence[File], items: Sequence[Item]) -> Export:
    kept, remarks = _for_container(items)
    if unsafe := [item.name for item in kept if not (item.key and item.key.pod_safe)]:
        remarks.append(f"The kubelet needs --allowed-unsafe-sysctls={','.join(unsafe)}")
    lines = _heading(files, items, "Merge into a pod that does not use hostNetwork.")
    lines += [f"# {remark}" for remark in remarks]
    lines += ["spec:", "  securityContext:", "    sysctls:" + ("" if kept else " []")]
    for item in kept:
        lines += [f"      - name: {_yaml(item.name)}", f"        value: {_yaml(item.value)}"]
    return Export("\n".join(lines) + "\n", remarks)


def docker(files: Sequence[File], items: Sequence[Item]) -> Export:
    kept, remarks = _for_container(items)
    use = "Run as `sh THIS-FILE [OPTION...] IMAGE`, without --network host, or copy the flags."
    lines = [*_heading(files, items, use), *(f"# {remark}" for remark in remarks)]
    flags = (f"--sysctl {shlex.quote(f'{item.name}={item.value}')}" for item in kept)
    lines.append(" \\\n  ".join(["exec docker run", *flags, '"$@"']))
    return Export("\n".join(lines) + "\n", remarks)


TOOLS: dict[str, Callable[[Sequence[File], Sequence[Item]], Export]] = {
    tool.__name__: tool for tool in (tuned, ansible, kubernetes, docker)
}
