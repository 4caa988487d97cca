# SPDX-License-Identifier: GPL-2.0-only
"""The series that the guest runs."""

import os

import pytest

from nostall.kernel import folders, manifest

KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))
# As far as bpftrace 0.17 can tell.
HAS_KFUNC = KERNEL >= (5, 11)
needs_kfunc = pytest.mark.skipif(not HAS_KFUNC, reason="bpftrace has no kfunc on this kernel")
SERIES = folders.nearest(*KERNEL)
# From the manifest, not from a probe: a feature that should be there and is not must fail.
FEATURES = manifest.load().series[SERIES].features
# It has none of the patches, but can load a dm-crypt.ko that was rebuilt with them.
DEBIANS_IMAGE = "Debian" in os.uname().version
