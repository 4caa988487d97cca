# SPDX-License-Identifier: GPL-2.0-only
"""What tcp_notsent_lowat saves: the sender's memory on a long path."""
