# SPDX-License-Identifier: GPL-2.0-only
"""Making sysctl/keys/catalogue.json from Debian's kernels: `python -m nostall.lab.catalogue`."""
