/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where kernels differ for force_inline. Each test is for the feature itself,
 * as distributions backport them. dm-crypt.c defines each CRYPT_HAS_* macro
 * beside the code that it stands for.
 */
#ifndef DM_CRYPT_INLINE_COMPAT_H
#define DM_CRYPT_INLINE_COMPAT_H

#ifdef CRYPT_HAS_TAG_OFFSET
static bool crypt_can_inline_integrity_read(void)
{
	return true;
}

static bool crypt_is_recheck(struct dm_crypt_io *io)
{
	return io->ctx.aead_recheck;
}
#else
/*
 * Here a conversion that continues in kcryptd starts again at the bio's first
 * tag. The oldest of these kernels also write an audit record, which can sleep,
 * for the first tag that fails.
 */
static bool crypt_can_inline_integrity_read(void)
{
	return false;
}

/* With every integrity read in kcryptd, a recheck needs no rule of its own. */
static bool crypt_is_recheck(struct dm_crypt_io *io)
{
	return false;
}
#endif

/*
 * A cache of bios that is for polled I/O alone cannot take one back in a
 * softirq. Such a kernel takes a bio out of the cache when it stops polling it.
 * The compiler reduces this to a constant.
 */
static __always_inline bool crypt_bio_cache_needs_task(void)
{
	struct bio probe;

	probe.bi_opf = REQ_POLLED | REQ_ALLOC_CACHE;
	bio_clear_polled(&probe);

	return !(probe.bi_opf & REQ_ALLOC_CACHE);
}

#endif
