# SPDX-License-Identifier: GPL-2.0-only
"""A playbook that rolls the files out in batches, and back. The hosts need no nostall."""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from nostall import resources
from nostall.errors import CheckFailedError
from nostall.sysctl.change import changeset, refused_lines, transaction
from nostall.sysctl.export.items import Export, Item, heading, plain_name
from nostall.sysctl.files import fallback, profiles, syntax
from nostall.sysctl.files.sources import LOCAL_FOLDER, VOLATILE_FOLDER, File
from nostall.sysctl.host.facts import LIMIT
from nostall.sysctl.keys import Key, names, values
from nostall.text import encode, printable

STATE_FOLDER = "/var/lib/nostall/ansible"
_FORCE = "{{ '--force' if nostall_force | default(false) | bool else '' }}"
_USE = (
    "Run with ansible-playbook; it needs only ansible-core. `--tags undo` takes it back.",
    "It stops at the first batch in which a host fails. `-e nostall_batches=20%` sets their size.",
)


def ansible(files: Sequence[File], items: Sequence[Item]) -> Export:
    installed = _installed_names(files)
    texts = [list(_file_lines(file)) for file in files]
    # Another playbook has another way back, and this one run again keeps its first.
    state = f"{STATE_FOLDER}/{hashlib.sha256(encode(repr((installed, texts)))).hexdigest()[:16]}"
    lines = [
        *heading(files, items, *_USE),
        "- name: Set sysctls",
        "  hosts: all",
        "  become: true",
        "  gather_facts: false",
        "  serial: \"{{ nostall_batches | default([1, '10%', '25%']) }}\"",
        "  max_fail_percentage: 0",
        "  pre_tasks:",
    ]
    if any(item.line.path == LIMIT and not item.line.optional for item in items):
        lines += [
            "    - name: Stop unless the kernel has the nostall TCP patch",
            f"      ansible.builtin.command: sysctl {profiles.COLLAPSE_LIMIT_KEY}",
            "      changed_when: false",
            "      check_mode: false",
        ]
    lines += [
        *_shell("Save the way back", _saving(state, installed, items)),
        f"        creates: {state}",
        "  tasks:",
    ]
    for number, (name, text) in enumerate(zip(installed, texts)):
        lines += [
            f"    - name: Install {LOCAL_FOLDER}/{name}",
            "      ansible.builtin.copy:",
            f"        dest: {LOCAL_FOLDER}/{name}",
            "        mode: '0644'",
            *_block("content", text),
            f"      register: nostall_file_{number}",
        ]
    changed = " or ".join(f"nostall_file_{number}.changed" for number in range(len(files)))
    lines += [
        # Not a handler: after a kill, the next run would find the files in place and skip it.
        *_shell(
            "Set the values now, or put everything back", _loading(state, installed, files, items)
        ),
        f"      changed_when: {changed}",
        "  post_tasks:",
        "    - name: Take it back",
        "      tags: [never, undo]",
        "      ansible.builtin.command:",
        f"        cmd: sh {state}/undo {_FORCE}",
        f"        removes: {state}",
    ]
    return Export("\n".join(lines) + "\n")


def _installed_names(files: Sequence[File]) -> list[str]:
    taken: dict[str, File] = {}
    for file in files:
        name = plain_name(file)
        if name in taken:
            why = f"would both be {LOCAL_FOLDER}/{name}"
        elif taken and name < (name_before := max(taken)):
            name, why = name_before, f"would change places, as {name_before} and {name}"
        else:
            taken[name] = file
            continue
        raise CheckFailedError(
            printable(f"nothing was exported. {taken[name].path} and {file.path} {why}: rename one")
        )
    return list(taken)


def _block(field: str, lines: Iterable[str]) -> list[str]:
    # !unsafe keeps Ansible from taking any of the text for a template.
    return [f"        {field}: !unsafe |2", *(f"          {line}".rstrip() for line in lines)]


def _shell(title: str, lines: Iterable[str]) -> list[str]:
    return [f"    - name: {title}", "      ansible.builtin.shell:", *_block("cmd", lines)]


def _file_lines(file: File) -> Iterator[str]:
    for line in syntax.LINE_END.split(
        syntax.text_of(file.content).replace("\0", "\n").rstrip("\r\n")
    ):
        yield "\t".join(map(printable, line.split("\t")))


def _saving(state: str, installed: Sequence[str], items: Sequence[Item]) -> list[str]:
    return [
        "set -eu",
        f"mkdir -p {STATE_FOLDER}",
        "umask 077",
        f"rm -rf {state}.new {state}.done",
        f"mkdir {state}.new",
        f"cd {state}.new",
        "mkdir old new",
        f"for name in {' '.join(installed)}; do",
        "  printf '%s\\n' $name",
        f"  file={LOCAL_FOLDER}/$name",
        "  if [ -e $file ] || [ -L $file ]; then cp -a $file old; fi",
        "done >names",
        "for key in \\",
        *(f"  /proc/sys/{_glob(path)} \\" for path in _touched(items)),
        "; do",
        '  if value=$(cat "$key" 2>/dev/null); then printf \'%s %s\\n\' "$key" "$value"; fi',
        "done >values",
        "cat >undo <<'END'",
        *resources.text("nostall.sysctl.export", "way_back.sh").expandtabs(2).splitlines(),
        "END",
        "sync -f .",
        f"mv {state}.new {state}",
    ]


def _touched(items: Sequence[Item]) -> list[str]:
    """The keys and patterns whose values are saved, in the order in which they are put back."""
    paths = []
    for item in items:
        key = item.key or Key()
        if not refused_lines.of_write(key, item.value, None):
            paths += [item.line.path, *map(names.to_path, key.effects)]
            paths += changeset.also_touched(item.line.path, listing=None)
    chosen = [choice for path in dict.fromkeys(paths) for choice in names.alternatives(path)]
    return sorted(chosen, key=lambda path: transaction.restore_order(path.replace("*", "any")))


def _glob(path: str) -> str:
    """Of a pattern, the shell is to act on the wildcards alone."""
    return re.sub(
        r"[^\w/.*?\[\]!-]+", lambda found: shlex.quote(found[0]), path.replace("[^", "[!")
    )


def _loading(
    state: str, installed: Sequence[str], files: Sequence[File], items: Sequence[Item]
) -> list[str]:
    """procps 3.3 exits with 0 when the kernel refuses a value, and 4 with 1 even after a `-`."""
    loaded = []
    for name, file in zip(installed, files):
        loaded.append(f"{LOCAL_FOLDER}/{name}")
        if fallback.is_in(file.content):
            loaded.append(f"{VOLATILE_FOLDER}/{name}{fallback.VOLATILE_SUFFIX}")
    optional = [item.name for item in items if item.line.optional]
    load = f"sysctl{' --ignore' * bool(optional)} --load {' '.join(loaded)}"
    excused = "".join(f" | grep -vF -e {shlex.quote(name)}" for name in optional)
    return [
        "fail() {",
        "  printf '%s\\n' \"$1\" >&2",
        f"  sh {state}/undo && echo 'Everything was put back.' >&2",
        "  exit 1",
        "}",
        "holds() {",
        "  now=$(tr -s '\\t ' ' ' <\"/proc/sys/$1\")",
        '  [ "$now" = "$2" ] || fail "/proc/sys/$1 reads back as $now, not $2"',
        "}",
        f"cp {' '.join(f'{LOCAL_FOLDER}/{name}' for name in installed)} {state}/new",
        *(_large_buffers() if len(loaded) > len(installed) else ()),
        # In any case, since a file that was replaced may have had large buffers.
        f"[ ! -e {fallback.SCRIPT} ] || sh {fallback.SCRIPT}",
        f"errors=$({load} 2>&1 >/dev/null) || errors=${{errors:-failed}}",
        f'[ -z "$(printf %s "$errors"{excused})" ] || fail "$errors"',
        *(
            f"holds {shlex.join([item.line.path, values.normalised(None, item.value)])}"
            for item in items
            if item.reads_back
        ),
    ]


def _large_buffers() -> Iterator[str]:
    places = (fallback.SCRIPT, fallback.UNIT, fallback.ENABLED)
    yield "umask 022"
    yield f"mkdir -p {' '.join(place.rpartition('/')[0] for place in places)}"
    for place in places[:2]:
        yield f"cat >{place}.new <<'END' && mv {place}.new {place} || fail 'cannot write {place}'"
        yield from fallback.shipped(place).expandtabs(2).splitlines()
        yield "END"
    yield f"ln -sf {fallback.UNIT} {fallback.ENABLED} || fail 'cannot enable {fallback.UNIT}'"
