# SPDX-License-Identifier: GPL-2.0-only
import importlib

from nostall.process import run_program

# Imported in here, so that a missing library does not exit with 1, which means a finding.
run_program(lambda: importlib.import_module("nostall.cli.main").main())
