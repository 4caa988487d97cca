// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: call the cipher for each bio in the nearest place that is legal.
 * Part of dm-crypt.c.
 */

#include <linux/interrupt.h>
#include <linux/kernel_stat.h>
#include <linux/string_helpers.h>
#include <asm/simd.h>

#include "dm-crypt-inline-compat.h"

/*
 * force_inline leaves bios of this size to kcryptd, which spreads them over
 * the CPUs. It is also the most that one softirq pass decrypts.
 */
#define DM_CRYPT_BULK_SIZE			131072

/*
 * A target queues two bulk writes for each CPU, and no more than a SATA disk
 * does. Those that are ready take a full disk's tags ahead of other I/O.
 */
#define DM_CRYPT_MAX_WRITE_SLOTS		32

/*
 * Where force_inline called the cipher for a bio.
 */
enum crypt_path {
	CRYPT_PATH_INLINE,		/* in the task that submitted or completed it */
	CRYPT_PATH_SOFTIRQ,		/* on the way out of an interrupt */
	CRYPT_PATH_WORKQUEUE,		/* in kcryptd: bulk I/O or an integrity recheck */
	CRYPT_PATH_NO_SIMD,		/* in kcryptd, as the SIMD registers were taken */
	CRYPT_NR_PATHS
};

struct crypt_path_stats {
	unsigned long bios[CRYPT_NR_PATHS];
};

/*
 * The reads that completed in interrupts on one CPU. This belongs to the
 * module, so it outlives every bio and every target.
 */
struct crypt_bh_queue {
	struct llist_head incoming;
	struct crypt_bh bh;

	/* For kcryptd_bh() alone. */
	struct llist_node *ready;	/* oldest first */
	unsigned int pass;		/* of the softirq, when it last ran */
	unsigned int bytes;		/* decrypted in that pass */
};

static DEFINE_PER_CPU(struct crypt_bh_queue, crypt_bh_queues);

static bool crypt_in_completion(struct convert_context *ctx)
{
	return container_of(ctx, struct dm_crypt_io, ctx)->inl.nowait;
}

/*
 * in_interrupt() does not see a completion that runs in a task, under a
 * spinlock or in an RCU read section.
 */
static bool crypt_may_wait(struct convert_context *ctx)
{
	return !crypt_in_completion(ctx) && !in_interrupt();
}

/*
 * A worker that slept for pages would hold up reads. Writes that a throttled
 * cgroup has submitted can keep them all.
 */
static bool crypt_has_pages_to_spare(struct crypt_config *cc)
{
	return percpu_counter_read_positive(&cc->n_allocated_pages) <
	       dm_crypt_pages_per_client / 2;
}

/*
 * Without a bound, a sync would queue its whole file in front of all other I/O.
 * With no slot free, the next part of a sequential stream waits for one, to
 * stay in order. Any other write is left to its submitter.
 */
static bool crypt_take_slot(struct dm_crypt_io *io)
{
	struct crypt_inline *inl = &io->cc->inl;
	bool continues = READ_ONCE(inl->stream_end) == (unsigned long)io->sector;
	bool wanted = io->inl.bulk && crypt_has_pages_to_spare(io->cc);
	bool taken = wanted && !down_trylock(&inl->write_slots);

	/* The small tail of a split bio is part of the stream too. */
	if (taken || continues)
		WRITE_ONCE(inl->stream_end, io->sector + bio_sectors(io->base_bio));

	if (!taken && continues && wanted) {
		down(&inl->write_slots);
		taken = true;
	}

	io->inl.has_slot = taken;
	return taken;
}

static void crypt_release_slot(struct dm_crypt_io *io)
{
	if (io->inl.has_slot) {
		io->inl.has_slot = false;
		up(&io->cc->inl.write_slots);
	}
}

static void kcryptd_to_workqueue(struct dm_crypt_io *io)
{
	INIT_WORK(&io->work, kcryptd_crypt);
	queue_work(io->cc->crypt_queue, &io->work);
}

static void kcryptd_inline_to_workqueue(struct dm_crypt_io *io, enum crypt_path path)
{
	this_cpu_inc(io->cc->inl.path_stats->bios[path]);
	io->inl.nowait = false;
	kcryptd_to_workqueue(io);
}

/*
 * With no_read_workqueue, the stock driver for xts(aes) queues what it cannot
 * do with SIMD registers. xtsproxy cannot, and would use tables.
 */
static bool kcryptd_queue_for_xtsproxy(struct dm_crypt_io *io)
{
	if (likely(!io->cc->inl.xtsproxy || may_use_simd()))
		return false;

	kcryptd_to_workqueue(io);
	return true;
}

static void kcryptd_inline_read(struct dm_crypt_io *io, enum crypt_path path)
{
	/*
	 * Without SIMD registers, a synchronous cipher falls back to table
	 * lookups, which leak the key through the cache. An asynchronous one
	 * hands each sector to cryptd, where one work item is cheaper.
	 */
	if (!may_use_simd()) {
		kcryptd_inline_to_workqueue(io, CRYPT_PATH_NO_SIMD);
		return;
	}

	this_cpu_inc(io->cc->inl.path_stats->bios[path]);
	io->inl.nowait = true;
	kcryptd_crypt_read_convert(io);
}

/*
 * Decrypt at most DM_CRYPT_BULK_SIZE, which any one bio here is below, in one
 * pass of the softirq. A BH workqueue can call us several times in it. Between
 * passes the other softirqs run, and the core moves a long burst to ksoftirqd.
 */
static void kcryptd_bh(struct crypt_bh *bh)
{
	unsigned int pass = kstat_softirqs_cpu(TASKLET_SOFTIRQ, smp_processor_id());
	struct crypt_bh_queue *q = container_of(bh, struct crypt_bh_queue, bh);

	if (q->pass != pass) {
		q->pass = pass;
		q->bytes = 0;
	}

	if (!q->ready)
		q->ready = llist_reverse_order(llist_del_all(&q->incoming));

	while (q->ready) {
		struct dm_crypt_io *io = llist_entry(q->ready, struct dm_crypt_io, inl.bh_node);
		unsigned int size = io->base_bio->bi_iter.bi_size;

		if (q->bytes + size > DM_CRYPT_BULK_SIZE)
			break;

		q->bytes += size;
		q->ready = q->ready->next;
		kcryptd_inline_read(io, CRYPT_PATH_SOFTIRQ);
	}

	if (q->ready || !llist_empty(&q->incoming))
		crypt_bh_schedule(bh);
}

/*
 * A write comes from crypt_map(), which may sleep. A read comes from its
 * completion, in any context.
 */
static void kcryptd_force_inline(struct dm_crypt_io *io)
{
	if (bio_data_dir(io->base_bio) == WRITE) {
		if (crypt_take_slot(io)) {
			kcryptd_inline_to_workqueue(io, CRYPT_PATH_WORKQUEUE);
			return;
		}
		this_cpu_inc(io->cc->inl.path_stats->bios[CRYPT_PATH_INLINE]);
		kcryptd_crypt_write_convert(io);
	} else if (io->inl.bulk || unlikely(crypt_is_recheck(io))) {
		/* A recheck that fails writes an audit record, which can sleep. */
		kcryptd_inline_to_workqueue(io, CRYPT_PATH_WORKQUEUE);
	} else if (!in_interrupt() && !irqs_disabled()) {
		kcryptd_inline_read(io, CRYPT_PATH_INLINE);
	} else if (!crypt_softirq_can_have_simd()) {
		kcryptd_inline_to_workqueue(io, CRYPT_PATH_NO_SIMD);
	} else {
		/*
		 * No cipher may run in a hard interrupt. It may in a softirq,
		 * but the block layer's completes any number of bios at once.
		 */
		struct crypt_bh_queue *q = this_cpu_ptr(&crypt_bh_queues);

		llist_add(&io->inl.bh_node, &q->incoming);
		crypt_bh_schedule(&q->bh);
	}
}

/*
 * In the write thread, one throttled cgroup would hold up the others.
 * A zoned device has this flag too, as its writes must stay in order.
 */
static bool crypt_write_stays_inline(struct crypt_config *cc, struct bio *bio)
{
	return bio_data_dir(bio) == WRITE && test_bit(DM_CRYPT_NO_WRITE_WORKQUEUE, &cc->flags);
}

static bool crypt_is_bulk(struct crypt_config *cc, struct bio *bio)
{
	if (crypt_write_stays_inline(cc, bio))
		return false;

	/* bio_put() warns if a softirq ends the tail of a large io_uring read. */
	if (crypt_bio_cache_needs_task() && bio_data_dir(bio) == READ &&
	    (bio->bi_opf & (REQ_ALLOC_CACHE | REQ_POLLED)) == REQ_ALLOC_CACHE)
		return true;

	if (!crypt_can_inline_integrity_read() && bio_data_dir(bio) == READ && cc->cipher_auth)
		return true;

	return bio->bi_iter.bi_size >= DM_CRYPT_BULK_SIZE;
}

/* Called before the split, which max_read_size and max_write_size can make finer. */
static void crypt_inline_map(struct crypt_config *cc, struct bio *bio)
{
	struct dm_crypt_io *io = dm_per_bio_data(bio, cc->per_bio_data_size);

	io->inl.on = cc->inl.in_table;
	io->inl.has_slot = false;
	io->inl.bulk = crypt_is_bulk(cc, bio);
	io->inl.nowait = false;
}

static struct crypto_tfm *crypt_base_tfm(struct crypt_config *cc)
{
	if (crypt_integrity_aead(cc))
		return crypto_aead_tfm(any_tfm_aead(cc));

	return crypto_skcipher_tfm(any_tfm(cc));
}

static bool crypt_cipher_is_async(struct crypt_config *cc)
{
	return crypt_base_tfm(cc)->__crt_alg->cra_flags & CRYPTO_ALG_ASYNC;
}

/* Why this target's reads cannot be decrypted where they complete, or NULL. */
static char *crypt_inline_refusal(struct crypt_config *cc)
{
	/* They allocate a request and wait for a cipher, for each sector. */
	if (cc->iv_gen_ops == &crypt_iv_eboiv_ops ||
	    cc->iv_gen_ops == &crypt_iv_elephant_ops)
		return "force_inline cannot be used: the IV generator can sleep";

	/*
	 * s390 may wait for a crypto card, without CRYPTO_TFM_REQ_MAY_SLEEP.
	 * Its asynchronous driver leaves that to a thread.
	 */
	if (strstr(crypto_tfm_alg_name(crypt_base_tfm(cc)), "(paes)") && !crypt_cipher_is_async(cc))
		return "force_inline cannot be used: the paes cipher can sleep";

	return NULL;
}

/*
 * dm_read_arg_group(), with room for force_inline and for integrity_key_size,
 * which the stock limit does not count.
 */
static int crypt_inline_read_args(const struct dm_arg *stock, struct dm_arg_set *as,
				  unsigned int *count, char **error)
{
	const struct dm_arg limit = { stock->min, stock->max + 2, stock->error };

	return dm_read_arg_group(&limit, as, count, error);
}

static int crypt_inline_ctr(struct dm_target *ti)
{
	struct crypt_config *cc = ti->private;
	char *refusal = crypt_inline_refusal(cc);

	if (refusal && cc->inl.in_table) {
		ti->error = refusal;
		return -EINVAL;
	}

	sema_init(&cc->inl.write_slots,
		  min_t(int, 2 * num_online_cpus(), DM_CRYPT_MAX_WRITE_SLOTS));
	cc->inl.xtsproxy = strstr(crypto_tfm_alg_driver_name(crypt_base_tfm(cc)), "xtsproxy");

	cc->inl.path_stats = alloc_percpu(struct crypt_path_stats);
	if (!cc->inl.path_stats) {
		ti->error = "Cannot allocate force_inline per-CPU data";
		return -ENOMEM;
	}

	return 0;
}

static void crypt_inline_dtr(struct crypt_config *cc)
{
	free_percpu(cc->inl.path_stats);
}

static unsigned long crypt_path_count(struct crypt_config *cc, enum crypt_path path)
{
	unsigned long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(cc->inl.path_stats, cpu)->bios[path]);

	return sum;
}

static void crypt_inline_status(struct crypt_config *cc, char *result, unsigned int maxlen)
{
	unsigned int sz = 0;

	DMEMIT("force_inline=%s inline=%lu softirq=%lu workqueue=%lu no_simd=%lu",
	       str_on_off(cc->inl.in_table),
	       crypt_path_count(cc, CRYPT_PATH_INLINE),
	       crypt_path_count(cc, CRYPT_PATH_SOFTIRQ),
	       crypt_path_count(cc, CRYPT_PATH_WORKQUEUE),
	       crypt_path_count(cc, CRYPT_PATH_NO_SIMD));
}

static void __init crypt_inline_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		crypt_bh_init(&per_cpu(crypt_bh_queues, cpu).bh);
}

static void __exit crypt_inline_exit(void)
{
	int cpu;

	/* The pass that ended the last bio may still be on its way out. */
	for_each_possible_cpu(cpu)
		crypt_bh_cancel(&per_cpu(crypt_bh_queues, cpu).bh);
}
