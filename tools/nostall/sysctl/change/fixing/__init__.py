# SPDX-License-Identifier: GPL-2.0-only
"""What `fix` would change. `transaction` writes it, as it does for `apply`."""
