# SPDX-License-Identifier: GPL-2.0-only
"""`bench tcp --suite events`: what else holds a CPU for as long as the window is large."""
