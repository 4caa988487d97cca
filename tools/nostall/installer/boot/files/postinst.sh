#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
set -e
[ "$1" != configure ] || @PROGRAM@ install </dev/null
