#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# A newer kernel of the distribution's wins over Linux @RELEASE@. Nothing here fails an upgrade.
@PROGRAM@ give-way </dev/null >&2
exit 0
