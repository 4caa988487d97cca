// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: convert the sectors of a page in one loop. Part of dm-crypt.c.
 */

/* Only a table with integrity data has a cipher_auth. */
static bool crypt_is_simple_plain64(struct crypt_config *cc)
{
	return cc->iv_gen_ops == &crypt_iv_plain64_ops && cc->iv_size == 2 * sizeof(u64) &&
	       cc->tfms_count == 1 && !cc->cipher_auth;
}

static bool crypt_by_segment(struct convert_context *ctx)
{
	return container_of(ctx, struct dm_crypt_io, ctx)->inl.by_segment;
}

static void crypt_sg_init_sector(struct scatterlist *sg, struct bio_vec *bv, unsigned int size)
{
	memset(sg, 0, sizeof(*sg));
	sg_init_marker(sg, 1);
	sg_set_page(sg, bv->bv_page, size, bv->bv_offset);
}

/* Move the iterators past @bytes, and make @sector the current one. */
static __always_inline void crypt_advance(struct convert_context *ctx, u64 sector,
					  unsigned int bytes, const bool encrypt)
{
	ctx->cc_sector = sector;
	bio_advance_iter_single(ctx->bio_in, &ctx->iter_in, bytes);
	if (encrypt)
		bio_advance_iter_single(ctx->bio_out, &ctx->iter_out, bytes);
	else
		ctx->iter_out = ctx->iter_in;
}

/*
 * crypt_convert_block_skcipher() for one key, 16-byte plain64 IVs and no
 * integrity data. While the cipher finishes each sector at once, the request is
 * ours again and serves the next one, up to the end of the page.
 *
 * The caller sees only the last sector tried: its result is returned,
 * ctx->cc_sector is its number, and the iterators are just past it.
 */
static __always_inline int __crypt_convert_segment(struct crypt_config *cc,
						   struct convert_context *ctx,
						   const bool encrypt)
{
	struct bio_vec bv_in = bio_iter_iovec(ctx->bio_in, ctx->iter_in), bv_out;
	struct skcipher_request *req = ctx->r.req;
	struct dm_crypt_request *dmreq = dmreq_of_req(cc, req);
	struct scatterlist *sg_in = dmreq->sg_in, *sg_out = sg_in;
	const unsigned int size = cc->sector_size;
	unsigned int len = bv_in.bv_len, done = size, iv_shift = 0;
	u8 *iv = iv_of_dmreq(cc, dmreq);
	u64 sector = ctx->cc_sector;
	int r;

	/* Reject unexpected unaligned bio. */
	if (unlikely(len & (size - 1)))
		return -EIO;

	if (test_bit(CRYPT_IV_LARGE_SECTORS, &cc->cipher_flags))
		iv_shift = cc->sector_shift;

	/* A read is decrypted in place. A write's buffer has only whole sectors. */
	crypt_sg_init_sector(sg_in, &bv_in, size);
	if (encrypt) {
		bv_out = bio_iter_iovec(ctx->bio_out, ctx->iter_out);
		len = min(len, bv_out.bv_len);
		sg_out = dmreq->sg_out;
		crypt_sg_init_sector(sg_out, &bv_out, size);
	}

	dmreq->ctx = ctx;
	skcipher_request_set_crypt(req, sg_in, sg_out, size, iv);

	for (;; done += size) {
		put_unaligned_le64(sector >> iv_shift, iv);
		put_unaligned_le64(0, iv + sizeof(u64));

		r = encrypt ? crypto_skcipher_encrypt(req) : crypto_skcipher_decrypt(req);
		/* After -EINPROGRESS or -EBUSY, the request may be gone already. */
		if (unlikely(r) || done >= len)
			break;

		sector += size >> SECTOR_SHIFT;
		sg_in->offset += size;
		if (encrypt)
			sg_out->offset += size;
	}

	crypt_advance(ctx, sector, done, encrypt);
	return r;
}

/* Out of line, so that each loop has the registers to itself. */
static noinline int crypt_convert_segment(struct crypt_config *cc, struct convert_context *ctx)
{
	if (bio_data_dir(ctx->bio_in) == WRITE)
		return __crypt_convert_segment(cc, ctx, true);

	return __crypt_convert_segment(cc, ctx, false);
}
