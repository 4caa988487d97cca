// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: give the cipher all the sectors of a page in one call, if the
 * kernel has a way to. Part of dm-crypt.c.
 */

#ifdef CRYPTO_SKCIPHER_HAS_UNITS

#include <crypto/skcipher_units.h>

/* A page of 4 KiB, in the smallest sectors. */
#define DM_CRYPT_MAX_UNITS		8

static bool crypt_has_units(struct crypt_config *cc)
{
	return cc->inl.simple_plain64 && crypto_skcipher_has_units(any_tfm(cc));
}

static __always_inline bool crypt_convert_units(struct crypt_config *cc,
						struct convert_context *ctx,
						const bool encrypt)
{
	const unsigned int step = cc->sector_size >> SECTOR_SHIFT;
	struct skcipher_units units = { .size = cc->sector_size, .encrypt = encrypt };
	__le64 ivs[DM_CRYPT_MAX_UNITS][2];
	unsigned int i, len, iv_shift = 0;
	struct bio_vec bv_in, bv_out;
	bool done;

	bv_in = bio_iter_iovec(ctx->bio_in, ctx->iter_in);
	bv_out = encrypt ? bio_iter_iovec(ctx->bio_out, ctx->iter_out) : bv_in;
	if (unlikely(!bv_in.bv_len || bv_in.bv_len & (units.size - 1)))
		return false;

	len = min3(bv_in.bv_len, bv_out.bv_len, DM_CRYPT_MAX_UNITS * units.size);
	units.count = len >> (SECTOR_SHIFT + cc->sector_shift);

	if (test_bit(CRYPT_IV_LARGE_SECTORS, &cc->cipher_flags))
		iv_shift = cc->sector_shift;

	for (i = 0; i < units.count; i++) {
		ivs[i][0] = cpu_to_le64((ctx->cc_sector + i * step) >> iv_shift);
		ivs[i][1] = 0;
	}

	units.ivs = (u8 *)ivs;
	units.dst = bvec_kmap_local(&bv_out);
	units.src = encrypt ? bvec_kmap_local(&bv_in) : units.dst;
	done = crypto_skcipher_crypt_units(any_tfm(cc), &units);
	if (encrypt)
		kunmap_local(units.src);
	kunmap_local(units.dst);
	if (!done)
		return false;

	this_cpu_inc(cc->inl.path_stats->bios[CRYPT_COUNT_PAGE_CALLS]);
	flush_dcache_page(bv_out.bv_page);
	crypt_advance(ctx, ctx->cc_sector + units.count * step, len, encrypt);
	return true;
}

/*
 * Convert the next page of the bio, which needs no request and no reference.
 * If the driver declines, nothing has changed and the result is false.
 */
static noinline bool crypt_convert_page(struct crypt_config *cc, struct convert_context *ctx,
					bool atomic)
{
	if (!(bio_data_dir(ctx->bio_in) == WRITE ? crypt_convert_units(cc, ctx, true) :
						   crypt_convert_units(cc, ctx, false)))
		return false;

	if (!atomic && !crypt_in_completion(ctx))
		cond_resched();

	return true;
}

static bool crypt_by_page(struct crypt_config *cc, struct convert_context *ctx)
{
	return cc->inl.has_units && crypt_by_segment(ctx);
}

#else

static bool crypt_has_units(struct crypt_config *cc)
{
	return false;
}

static bool crypt_convert_page(struct crypt_config *cc, struct convert_context *ctx, bool atomic)
{
	return false;
}

static bool crypt_by_page(struct crypt_config *cc, struct convert_context *ctx)
{
	return false;
}

#endif
