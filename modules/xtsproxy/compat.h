/* SPDX-License-Identifier: GPL-2.0-only */
/* All that xtsproxy assumes about the kernel's version and architecture. */
#ifndef XTSPROXY_COMPAT_H
#define XTSPROXY_COMPAT_H

#include <linux/crypto.h>
#include <linux/version.h>

#ifndef CONFIG_X86
#error "xtsproxy routes to the x86 AES-NI drivers: use plain xts(aes) on this architecture"
#endif

#if LINUX_VERSION_MAJOR != 6 || LINUX_VERSION_PATCHLEVEL != 12
#error "xtsproxy supports Linux 6.12 only"
#endif

/*
 * The synchronous AES-NI and VAES drivers are internal: they leave it to
 * their caller to check that the FPU is usable.
 */
#define XTSPROXY_AESNI_NAME	"__xts(aes)"
#define XTSPROXY_AESNI_TYPE	CRYPTO_ALG_INTERNAL

#endif
