# SPDX-License-Identifier: GPL-2.0-only
"""`make test-all` and `make test-series`: the whole suite, in stages that are kept once passed."""
