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

/* Elsewhere, may_use_simd() is false in every softirq. */
static bool crypt_softirq_can_have_simd(void)
{
	return IS_ENABLED(CONFIG_X86) || IS_ENABLED(CONFIG_KERNEL_MODE_NEON) ||
	       IS_ENABLED(CONFIG_RISCV_ISA_V);
}

/* A way to have kcryptd_bh() called in a softirq on this CPU. */
struct crypt_bh;
static void kcryptd_bh(struct crypt_bh *bh);

#ifdef WORK_OFFQ_BH
struct crypt_bh {
	struct work_struct work;
};

static void crypt_bh_run(struct work_struct *work)
{
	kcryptd_bh(container_of(work, struct crypt_bh, work));
}

static void crypt_bh_init(struct crypt_bh *bh)
{
	INIT_WORK(&bh->work, crypt_bh_run);
}

static void crypt_bh_schedule(struct crypt_bh *bh)
{
	queue_work(system_bh_wq, &bh->work);
}

static void crypt_bh_cancel(struct crypt_bh *bh)
{
	cancel_work_sync(&bh->work);
}
#else
struct crypt_bh {
	struct tasklet_struct tasklet;
};

static void crypt_bh_run(struct tasklet_struct *tasklet)
{
	kcryptd_bh(container_of(tasklet, struct crypt_bh, tasklet));
}

static void crypt_bh_init(struct crypt_bh *bh)
{
	tasklet_setup(&bh->tasklet, crypt_bh_run);
}

static void crypt_bh_schedule(struct crypt_bh *bh)
{
	tasklet_schedule(&bh->tasklet);
}

static void crypt_bh_cancel(struct crypt_bh *bh)
{
	tasklet_kill(&bh->tasklet);
}
#endif

#endif
