# SPDX-License-Identifier: GPL-2.0-only
from nostall.cli.main import main

main()
