/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * force_inline: its state, and the functions that dm-crypt.c calls. They are
 * defined in the dm-crypt-inline*.c files, which dm-crypt.c includes at its end.
 */
#ifndef DM_CRYPT_INLINE_H
#define DM_CRYPT_INLINE_H

#include <linux/device-mapper.h>
#include <linux/llist.h>
#include <linux/semaphore.h>

struct convert_context;
struct crypt_config;
struct dm_crypt_io;

/* For each target. */
struct crypt_inline {
	bool in_table;		/* the table has the option */
	bool xtsproxy;		/* the cipher is that, or is built on it */
	struct semaphore write_slots;	/* for queued writes, until they go to the disk */
	unsigned long stream_end;	/* a hint: the sector after the last of those */
	struct crypt_path_stats __percpu *path_stats;
};

/* For each bio. */
struct crypt_inline_io {
	bool on;		/* the mode when the bio was mapped */
	bool bulk;		/* worth a trip to kcryptd even so */
	bool has_slot;		/* one of write_slots */
	bool nowait;		/* running in a bio's completion, whatever the context */
	struct llist_node bh_node;
};

static int crypt_inline_read_args(const struct dm_arg *stock, struct dm_arg_set *as,
				  unsigned int *count, char **error);
static int crypt_inline_ctr(struct dm_target *ti);
static void crypt_inline_dtr(struct crypt_config *cc);
static void crypt_inline_status(struct crypt_config *cc, char *result, unsigned int maxlen);
static void crypt_inline_map(struct crypt_config *cc, struct bio *bio);
static void kcryptd_force_inline(struct dm_crypt_io *io);
static bool kcryptd_queue_for_xtsproxy(struct dm_crypt_io *io);
static bool crypt_in_completion(struct convert_context *ctx);
static bool crypt_may_wait(struct convert_context *ctx);
static void crypt_release_slot(struct dm_crypt_io *io);

#endif
