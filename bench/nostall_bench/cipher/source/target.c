// SPDX-License-Identifier: GPL-2.0-only
/* As much of an aes-xts-plain64 target and a bio as crypt_convert() looks at. */

#include <drivers/md/dm-crypt.c>

#include "bench.h"

static struct crypto_skcipher *cipher;
static DEFINE_PER_CPU(struct crypt_path_stats, stats);
static struct crypt_config config = { .inl.path_stats = &stats };
static struct bio_vec vec_in, vec_out;
static struct bio bio_in = { .bi_io_vec = &vec_in };
static struct bio bio_out = { .bi_io_vec = &vec_out };

static struct {
	struct dm_crypt_io io;
	struct skcipher_request request;
	u8 rest_of_request[1024];
} per_bio;

/* Nothing waits here. */
void __init_swait_queue_head(struct swait_queue_head *q, const char *name,
			     struct lock_class_key *key)
{
}

void bench_open(struct crypto_skcipher *tfm, unsigned int sector_size, int large_ivs,
		int force_inline)
{
	cipher = tfm;
	config.cipher_tfm.tfms = &cipher;
	config.tfms_count = 1;
	config.iv_gen_ops = &crypt_iv_plain64_ops;
	config.iv_size = 16;
	config.sector_size = sector_size;
	config.sector_shift = __ffs(sector_size) - SECTOR_SHIFT;
	__assign_bit(CRYPT_IV_LARGE_SECTORS, &config.cipher_flags, large_ivs);
	config.dmreq_start = sizeof(struct skcipher_request) + crypto_skcipher_reqsize(tfm);
	config.inl.simple_plain64 = crypt_is_simple_plain64(&config);
	config.inl.has_units = crypt_has_units(&config);

	per_bio.io.cc = &config;
	per_bio.io.ctx.r.req = &per_bio.request;
	per_bio.io.inl.by_segment = force_inline;
}

/* The page whose kernel address would be @memory. Nothing looks inside its struct page. */
static void point_at(struct bio *bio, void *memory, unsigned int bytes)
{
	unsigned long pfn = ((unsigned long)memory - PAGE_OFFSET) >> PAGE_SHIFT;

	bvec_set_page(bio->bi_io_vec, pfn_to_page(pfn), bytes, offset_in_page(memory));
	bio->bi_iter.bi_size = bytes;
}

int bench_convert(void *in, void *out, unsigned int bytes, unsigned long long sector)
{
	struct convert_context *ctx = &per_bio.io.ctx;

	point_at(&bio_in, in, bytes);
	point_at(&bio_out, out, bytes);
	bio_in.bi_opf = in == out ? REQ_OP_READ : REQ_OP_WRITE;
	crypt_convert_init(&config, ctx, in == out ? &bio_in : &bio_out, &bio_in, sector);

	/* Atomic, as with upstream's flags, which spares that loop a cond_resched(). */
	return crypt_convert(&config, ctx, true, true);
}

unsigned long bench_page_calls(void)
{
	return this_cpu_read(stats.bios[CRYPT_COUNT_PAGE_CALLS]);
}
