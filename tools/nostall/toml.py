# SPDX-License-Identifier: GPL-2.0-only
"""The TOML parser, which is in the standard library only from Python 3.11."""

import sys

if sys.version_info >= (3, 11):
    from tomllib import TOMLDecodeError, loads
else:
    from tomli import TOMLDecodeError, loads

__all__ = ["TOMLDecodeError", "loads"]
