# SPDX-License-Identifier: GPL-2.0-only
"""A kernel's .config file."""

import re
from collections.abc import Mapping

Options = Mapping[str, str]


def parse_options(text: str) -> Options:
    lines = re.findall(r"^(?:(CONFIG_\w+)=(.*)|# (CONFIG_\w+) is not set)$", text, re.MULTILINE)
    return {name or unset: value if name else "n" for name, value, unset in lines}


def format_options(options: Options) -> str:
    return "".join(
        f"# {name} is not set\n" if value == "n" else f"{name}={value}\n"
        for name, value in options.items()
    )
