# SPDX-License-Identifier: GPL-2.0-only
"""Checks of UDP, and of the queues, tables and limits that all traffic shares."""
