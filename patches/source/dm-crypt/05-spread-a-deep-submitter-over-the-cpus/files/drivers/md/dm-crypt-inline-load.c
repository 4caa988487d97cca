// SPDX-License-Identifier: GPL-2.0-only
/*
 * force_inline: notice a task that keeps many bios in flight, whose cipher work
 * one CPU should not do alone. Part of dm-crypt.c.
 */

#include <linux/hash.h>
#include <linux/log2.h>

/* A smaller bio takes a CPU about as long to convert as to hand over. */
#define DM_CRYPT_SPREAD_SIZE		16384

/* A task counts as deep until it has been found waiting so many times in a row. */
#define DM_CRYPT_SPREAD_CREDIT		4

/* Try kcryptd after so many inline bios, and then half as often, down to the second. */
#define DM_CRYPT_FIRST_TRIAL		4
#define DM_CRYPT_RAREST_TRIAL		4096

/* NULL while another task has bios in flight under the same hash. */
static struct crypt_submitter *crypt_find_submitter(struct crypt_config *cc)
{
	struct crypt_submitter *submitter =
		&cc->inl.submitters[hash_32(current->pid, DM_CRYPT_SUBMITTER_BITS)];

	if (READ_ONCE(submitter->pid) != current->pid) {
		if (atomic_long_read(&submitter->in_flight))
			return NULL;

		WRITE_ONCE(submitter->pid, current->pid);
		WRITE_ONCE(submitter->credit, 0);
		WRITE_ONCE(submitter->inline_bios, 0);
	}

	return submitter;
}

/*
 * If the disk is faster than the cipher, each inline bio ends before the next
 * begins, however many the task would keep in flight. So now and then one goes
 * to kcryptd, to see whether the task waits for it.
 */
static bool crypt_submitter_is_deep(struct crypt_submitter *submitter, long ahead)
{
	unsigned int credit = READ_ONCE(submitter->credit), bios = 0;

	if (ahead >= DM_CRYPT_BULK_SIZE || (ahead && credit)) {
		credit = DM_CRYPT_SPREAD_CREDIT;
	} else if (credit) {
		credit--;
		bios = READ_ONCE(submitter->inline_bios);
	} else {
		bios = READ_ONCE(submitter->inline_bios) + 1;
		credit = bios >= DM_CRYPT_FIRST_TRIAL &&
			 (is_power_of_2(bios) || !(bios % DM_CRYPT_RAREST_TRIAL));
	}

	WRITE_ONCE(submitter->inline_bios, bios);
	WRITE_ONCE(submitter->credit, credit);
	return credit;
}

static bool crypt_can_spread(struct crypt_config *cc, struct bio *bio)
{
	return bio->bi_iter.bi_size >= DM_CRYPT_SPREAD_SIZE && num_online_cpus() > 1 &&
	       !test_bit(DM_CRYPT_SAME_CPU, &cc->flags) && !crypt_write_stays_inline(cc, bio);
}

static bool crypt_spreading_helps(struct dm_crypt_io *io, long ahead)
{
	struct crypt_config *cc = io->cc;

	if (bio_data_dir(io->base_bio) == READ) {
		/* Wherever they were submitted, these may all complete on one CPU. */
		if (ahead >= DM_CRYPT_BULK_SIZE)
			return true;
	} else if (READ_ONCE(cc->write_thread->__state) & TASK_UNINTERRUPTIBLE) {
		/* The disk is the limit, and this write would wait behind others. */
		return false;
	}

	/* With a submitter for each CPU, the work is spread already. */
	return atomic_read(&cc->inl.busy_submitters) < (int)num_online_cpus();
}

/* Called once the bio is split, and certain to reach crypt_dec_pending(). */
static void crypt_add_load(struct dm_crypt_io *io)
{
	struct crypt_config *cc = io->cc;
	struct crypt_submitter *submitter;
	long ahead;

	if (!io->inl.on || !crypt_can_spread(cc, io->base_bio))
		return;

	submitter = crypt_find_submitter(cc);
	if (!submitter)
		return;

	io->inl.submitter = submitter;
	io->inl.load = io->base_bio->bi_iter.bi_size;
	ahead = atomic_long_fetch_add(io->inl.load, &submitter->in_flight);
	if (!ahead)
		atomic_inc(&cc->inl.busy_submitters);

	io->inl.spread = crypt_submitter_is_deep(submitter, ahead) && !io->inl.bulk &&
			 crypt_spreading_helps(io, ahead);
	io->inl.bulk |= io->inl.spread;
}

static void crypt_drop_load(struct dm_crypt_io *io)
{
	if (io->inl.submitter &&
	    atomic_long_sub_and_test(io->inl.load, &io->inl.submitter->in_flight))
		atomic_dec(&io->cc->inl.busy_submitters);
}
