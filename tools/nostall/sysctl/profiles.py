# SPDX-License-Identifier: GPL-2.0-only
"""The profiles that the project ships."""

from nostall.files import data_dir

LONG_FAT_PATH = data_dir() / "sysctl.d/60-nostall-long-fat-path-needs-patch.conf"
COLLAPSE_LIMIT = data_dir() / "sysctl.d/61-nostall-collapse-limit.conf"
COLLAPSE_LIMIT_KEY = "net.ipv4.tcp_collapse_max_bytes"
