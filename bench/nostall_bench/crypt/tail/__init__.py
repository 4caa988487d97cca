# SPDX-License-Identifier: GPL-2.0-only
"""`bench crypt --tail`: small reads from ext4, beside bulk writes."""
