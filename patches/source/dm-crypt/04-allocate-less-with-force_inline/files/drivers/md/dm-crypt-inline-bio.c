// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: reads and small writes that allocate no bio. Part of dm-crypt.c.
 */

/*
 * One CPU's buffer for one write of up to a page. It takes nothing from the
 * mempools, so keeping it cannot hold up their users.
 */
struct crypt_spare {
	unsigned long busy;
	struct page *page;	/* allocated at first use */
	struct bio bio;
	struct bio_vec bvec;
};

static void crypt_put_buffer(struct dm_crypt_io *io, struct bio *clone)
{
	if (io->inl.spare) {
		bio_uninit(clone);
		clear_bit_unlock(0, &io->inl.spare->busy);
	} else {
		crypt_free_buffer_pages(io->cc, clone);
		bio_put(clone);
	}
}

static void crypt_spare_endio(struct bio *clone)
{
	struct dm_crypt_io *io = clone->bi_private;
	blk_status_t error = clone->bi_status;

	crypt_put_buffer(io, clone);

	if (unlikely(error))
		io->error = error;

	crypt_dec_pending(io);
}

/* Like crypt_alloc_buffer(), or NULL if this CPU's spare cannot serve. */
static struct bio *crypt_borrow_spare(struct dm_crypt_io *io, unsigned int size)
{
	struct crypt_config *cc = io->cc;
	/* If we move to another CPU, the busy bit still makes it ours. */
	struct crypt_spare *spare = raw_cpu_ptr(cc->inl.spares);
	struct bio *clone = &spare->bio;

	if (!io->inl.by_segment || !size || size > PAGE_SIZE ||
	    test_and_set_bit_lock(0, &spare->busy))
		return NULL;

	if (unlikely(!spare->page)) {
		spare->page = alloc_page(GFP_NOWAIT | __GFP_HIGHMEM | __GFP_NOMEMALLOC |
					 __GFP_NOWARN);
		if (!spare->page) {
			clear_bit_unlock(0, &spare->busy);
			return NULL;
		}
	}

	bio_init(clone, cc->dev->bdev, &spare->bvec, 1, io->base_bio->bi_opf & ~REQ_ALLOC_CACHE);
	__bio_add_page(clone, spare->page, size, 0);
	clone->bi_private = io;
	clone->bi_end_io = crypt_spare_endio;
	clone->bi_iter.bi_sector = cc->start + io->sector;
	crypt_copy_ioprio(clone, io->base_bio);
	io->inl.spare = spare;

	return clone;
}

static int crypt_alloc_spares(struct crypt_config *cc)
{
	cc->inl.spares = alloc_percpu(struct crypt_spare);

	return cc->inl.spares ? 0 : -ENOMEM;
}

static void crypt_free_spares(struct crypt_config *cc)
{
	int cpu;

	if (!cc->inl.spares)
		return;

	for_each_possible_cpu(cpu) {
		struct page *page = per_cpu_ptr(cc->inl.spares, cpu)->page;

		if (page)
			__free_page(page);
	}
	free_percpu(cc->inl.spares);
}

static void crypt_remapped_read_endio(struct bio *bio)
{
	struct dm_crypt_io *io = bio->bi_private;

	bio->bi_end_io = io->inl.saved_bi_end_io;
	bio->bi_iter = io->inl.saved_bi_iter;

	/*
	 * The bio ends again once it is decrypted. By then the device that
	 * served it may be gone: we hold no reference to a multipath leg.
	 */
	bio->bi_bdev = io->inl.saved_bi_bdev;
	bio_clear_flag(bio, BIO_QOS_THROTTLED);
	bio_clear_flag(bio, BIO_QOS_MERGED);

	if (unlikely(bio->bi_status)) {
		io->error = bio->bi_status;
		crypt_dec_pending(io);
		return;
	}

	kcryptd_force_inline(io);
}

/*
 * The bio is DM's own clone, so a read that carries no integrity data needs no
 * other. Not so a polled bio, which DM goes on polling after the disk has ended it.
 */
static bool crypt_can_remap_read(struct dm_crypt_io *io)
{
	return io->inl.on && !io->integrity_metadata && !(io->base_bio->bi_opf & REQ_POLLED);
}

/* Send the read down as dm-verity does, and take it back when it completes. */
static int crypt_remap_read(struct dm_crypt_io *io)
{
	struct crypt_config *cc = io->cc;
	struct bio *bio = io->base_bio;

	io->inl.saved_bi_end_io = bio->bi_end_io;
	io->inl.saved_bi_bdev = bio->bi_bdev;
	io->inl.saved_bi_iter = bio->bi_iter;
	crypt_inc_pending(io);

	bio->bi_private = io;
	bio->bi_end_io = crypt_remapped_read_endio;
	bio_set_dev(bio, cc->dev->bdev);
	bio->bi_iter.bi_sector = cc->start + io->sector;

	return DM_MAPIO_REMAPPED;
}
