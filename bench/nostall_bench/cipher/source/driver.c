// SPDX-License-Identifier: GPL-2.0-only
/* aesni-intel's XTS drivers, which it keeps to itself. */

#include <linux/slab.h>

/* A driver's trial of its own assembly needs memory. One that fails it shows by declining. */
static u8 trial_memory[2 * PAGE_SIZE] __aligned(64);

#undef kmalloc
#define kmalloc(size, ...)	((size) <= sizeof(trial_memory) ? (void *)trial_memory : NULL)
#define kfree(memory)		((void)(memory))
#undef WARN_ONCE
#define WARN_ONCE(failed, ...)	((void)(failed))

#include <arch/x86/crypto/aesni-intel_glue.c>

#include "bench.h"

struct skcipher_alg *bench_driver(const char *name)
{
	struct skcipher_alg *drivers[] = {
		&aesni_skciphers[ARRAY_SIZE(aesni_skciphers) - 1],
		&aes_xts_alg_aesni_avx,
		&aes_xts_alg_vaes_avx2,
		&aes_xts_alg_vaes_avx10_256,
		&aes_xts_alg_vaes_avx10_512,
	};
	int i;

	/* Their own names begin with two underscores. */
	for (i = 0; i < ARRAY_SIZE(drivers); i++)
		if (!strcmp(drivers[i]->base.cra_driver_name + 2, name))
			return drivers[i];

	return NULL;
}
