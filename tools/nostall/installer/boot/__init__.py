# SPDX-License-Identifier: GPL-2.0-only
"""A kernel from `kernel package`, on the server. Its package carries this code.

Until it has booted to a working system it is held in a folder where no boot loader looks, so
whatever goes wrong, the default stays as it was. Once confirmed, it is an ordinary kernel.
"""
