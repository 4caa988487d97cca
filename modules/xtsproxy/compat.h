/* SPDX-License-Identifier: GPL-2.0-only */
/* All that xtsproxy assumes about the kernel's version and architecture. */
#ifndef XTSPROXY_COMPAT_H
#define XTSPROXY_COMPAT_H

#include <crypto/skcipher.h>
#include <linux/version.h>

/* Only with nostall's aesni patches. */
#ifdef CRYPTO_SKCIPHER_HAS_UNITS
#include <crypto/skcipher_units.h>
#endif

#ifndef CONFIG_X86
#error "xtsproxy routes to the x86 AES-NI drivers: use plain xts(aes) on this architecture"
#endif

/* Otherwise kernel_fpu_begin() keeps them off by itself. */
#define XTSPROXY_SOFTIRQS_INTERRUPT_FPU \
	(LINUX_VERSION_CODE < KERNEL_VERSION(6, 15, 0) && !IS_ENABLED(CONFIG_PREEMPT_RT))

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "xtsproxy needs Linux 6.1 or later"

#elif LINUX_VERSION_CODE < KERNEL_VERSION(6, 15, 0)
/*
 * The synchronous AES-NI and VAES drivers are internal: they leave it to
 * their caller to check that the FPU is usable.
 */
#define XTSPROXY_AESNI_NAME	"__xts(aes)"
#define XTSPROXY_AESNI_TYPE	CRYPTO_ALG_INTERNAL

/*
 * Unless another instance exists already, this is XTS over aesni-intel's
 * single-block cipher, which uses the AES library when it has no FPU.
 * The library's small, prefetched S-box leaks less through the cache
 * than the tables of aes-generic, so do not ask for that one by name.
 */
#define XTSPROXY_GENERIC_NAME	"xts(aes)"

#else
/*
 * Those drivers are public, and take the FPU without a check. So the generic
 * one must be named. Of these kernels, only 7.3 is tested.
 */
#define XTSPROXY_AESNI_NAME	"xts(aes)"
#define XTSPROXY_AESNI_TYPE	0

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 0, 0)
#define XTSPROXY_GENERIC_NAME	"xts(ecb(aes-generic))"
#elif LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0)
#define XTSPROXY_GENERIC_NAME	"xts(ecb(aes-lib))"
#else
#define XTSPROXY_GENERIC_NAME	"xts-aes-lib"
#endif

#endif

#endif
