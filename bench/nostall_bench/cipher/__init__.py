# SPDX-License-Identifier: GPL-2.0-only
"""`bench cipher`: the kernel's AES-XTS code, timed on this machine's own CPU."""
