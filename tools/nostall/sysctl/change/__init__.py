# SPDX-License-Identifier: GPL-2.0-only
"""`apply`, `fix` and `undo`: planning a change, carrying it out, and taking it back."""
