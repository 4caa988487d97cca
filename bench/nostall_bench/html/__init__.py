# SPDX-License-Identifier: GPL-2.0-only
"""The HTML report. It needs the `report` extra: Jinja2 and Matplotlib."""
