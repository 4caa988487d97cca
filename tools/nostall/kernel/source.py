# SPDX-License-Identifier: GPL-2.0-only
"""Released names, whose code has moved."""

from nostall.kernel.linux import extract, release_of
from nostall.lab.source import debian_tarball, identity, unpack

__all__ = ["debian_tarball", "extract", "identity", "release_of", "unpack"]
