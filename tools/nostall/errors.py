# SPDX-License-Identifier: GPL-2.0-only
"""Errors that reach the user as a message and an exit status."""


class NostallError(Exception):
    """Could not run. The message names the cause and the remedy."""

    exit_status = 2


class CheckFailedError(NostallError):
    """Ran, and found something wrong."""

    exit_status = 1


def refuse_newer_format(
    what: object, version: int, newest: int, error: type[Exception] = NostallError
) -> None:
    """For whatever we store with a `format_version`."""
    if version > newest:
        raise error(
            f"{what} has format {version}, and this release reads up to {newest}. "
            "Use the newer nostall that wrote it"
        )
