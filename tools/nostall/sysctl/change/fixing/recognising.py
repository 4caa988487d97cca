# SPDX-License-Identifier: GPL-2.0-only
"""Telling a sysctl file, however broken, from a script or a playbook that sets sysctls."""

from __future__ import annotations

import re

from nostall.sysctl.files import syntax

_SIGNS = {
    "a script": r"\A#! ?/|^[ \t]*(fi|done|esac|exit \d+|set -\w+)$",
    "YAML": r"^[ \t]*- \w+:(\s|$)|\A---$|^\w+:\n +[\w.]+: ",
    "another program's configuration": r"^\[(main|Unit|Service)\]",
    "a template": r"^[ \t]*(\{%|<%)",
}
_OTHER_SUFFIX = re.compile(r"\.(sh|bash|py|ya?ml|json|toml|ini|j2|erb|pp|tf|nix|md|rst|html)$")
_SETTING = re.compile(r"\s*-?[a-z]+[./][^\s=]+\s*=")
_KEY = re.compile(r"(?i)\b(abi|debug|dev|fs|kernel|net|sunrpc|user|vm)[./]\w")


def other_kind(name: str, content: bytes, *, loaded: bool) -> str | None:
    """What the file is instead. One that the host loads has the benefit of any doubt."""
    texts = syntax.LINE_END.split(syntax.as_meant(content).removeprefix("\ufeff"))
    text = "\n".join(texts)
    for kind, sign in _SIGNS.items():
        if re.search(sign, text, re.MULTILINE):
            return kind
    if loaded:
        return None
    if suffix := _OTHER_SUFFIX.search(name):
        return f"a {suffix[0]} file"
    lines = [line for line in texts if line.strip() and not line.lstrip().startswith(("#", ";"))]
    # Under another name, lines such as `sysctl -w` are more likely a script's than mistakes.
    like_one = _KEY.search if name.endswith(".conf") else _SETTING.match
    return "other text" if 2 * sum(bool(like_one(line)) for line in lines) < len(lines) else None
