# SPDX-License-Identifier: GPL-2.0-only
"""Errors that reach the user as a message and an exit status."""


class NostallError(Exception):
    """Could not run. The message names the cause and the remedy."""

    exit_status = 2


class CheckFailedError(NostallError):
    """Ran, and found something wrong."""

    exit_status = 1
