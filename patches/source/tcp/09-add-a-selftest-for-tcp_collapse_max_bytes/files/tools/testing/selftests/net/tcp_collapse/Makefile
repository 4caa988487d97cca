# SPDX-License-Identifier: GPL-2.0-only

top_srcdir = ../../../../..

CFLAGS += -Wall -O2

TEST_GEN_PROGS := tcp_collapse

include ../../lib.mk
