// SPDX-License-Identifier: GPL-2.0-only
/*
 * For the lab's tests only: two ways to find the FPU taken, every time.
 *
 * The dm target "fpu_busy <RAM disk> <n> 1" completes reads, n at a time, in a
 * hard interrupt that arrives inside kernel_fpu_begin() in the last reader.
 * With 0 for the 1, it leaves the FPU alone.
 * The cipher "xts-aes-fpu-busy" calls xtsproxy inside kernel_fpu_begin().
 *
 * Both warn if the code that they provoke changes a vector register.
 */

#include <crypto/aes.h>
#include <crypto/internal/skcipher.h>
#include <linux/device-mapper.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/random.h>
#include <asm/fpu/api.h>

#define EACH_XMM ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"

struct vectors {
	u8 xmm[16][16];
};

static void take_fpu(struct vectors *held)
{
	get_random_bytes(held, sizeof(*held));
	kernel_fpu_begin();
	asm volatile(EACH_XMM "movdqu 16*\\n(%0), %%xmm\\n\n.endr" : : "r" (held) : "memory");
}

static void release_fpu(const struct vectors *held)
{
	struct vectors found = {};

	asm volatile(EACH_XMM "movdqu %%xmm\\n, 16*\\n(%0)\n.endr" : : "r" (&found) : "memory");
	kernel_fpu_end();
	WARN(memcmp(held, &found, sizeof(found)), "vector registers changed in an FPU section\n");
}

struct busy_disk {
	struct dm_dev *dev;
	unsigned int batch;
	bool take_fpu;
	spinlock_t lock;	/* for waiting */
	struct bio_list waiting;
};

struct interrupt {
	struct irq_work work;
	struct bio_list bios;
};

static void complete_in_interrupt(struct irq_work *work)
{
	struct interrupt *irq = container_of(work, struct interrupt, work);
	struct bio *bio;

	while ((bio = bio_list_pop(&irq->bios)))
		bio_endio(bio);
}

static int target_end_io(struct dm_target *ti, struct bio *bio, blk_status_t *error)
{
	/* Not IRQ_WORK_INIT_HARD: like a disk's interrupt, it takes locks that sleep on RT. */
	struct interrupt irq = { .work = IRQ_WORK_INIT(complete_in_interrupt) };
	struct busy_disk *disk = ti->private;
	struct vectors held;

	/* complete_in_interrupt() brings each read here a second time. */
	if (in_hardirq() || bio_op(bio) != REQ_OP_READ)
		return DM_ENDIO_DONE;

	spin_lock(&disk->lock);
	bio_list_add(&disk->waiting, bio);
	if (bio_list_size(&disk->waiting) == disk->batch)
		swap(irq.bios, disk->waiting);
	spin_unlock(&disk->lock);

	if (disk->take_fpu)
		take_fpu(&held);
	irq_work_queue(&irq.work);
	/* The softirqs that the interrupt raises start before it returns here. */
	while (irq_work_is_busy(&irq.work))
		cpu_relax();
	if (disk->take_fpu)
		release_fpu(&held);
	return DM_ENDIO_INCOMPLETE;
}

static int target_map(struct dm_target *ti, struct bio *bio)
{
	struct busy_disk *disk = ti->private;

	bio_set_dev(bio, disk->dev->bdev);
	return DM_MAPIO_REMAPPED;
}

static int target_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct busy_disk *disk = kzalloc(sizeof(*disk), GFP_KERNEL);

	if (!disk)
		return -ENOMEM;

	if (argc != 3 || kstrtouint(argv[1], 10, &disk->batch) || !disk->batch ||
	    kstrtobool(argv[2], &disk->take_fpu) ||
	    dm_get_device(ti, argv[0], dm_table_get_mode(ti->table), &disk->dev)) {
		ti->error = "Give a RAM disk, a count of reads, and 0 or 1";
		kfree(disk);
		return -EINVAL;
	}

	spin_lock_init(&disk->lock);
	ti->private = disk;
	return 0;
}

static void target_dtr(struct dm_target *ti)
{
	struct busy_disk *disk = ti->private;

	dm_put_device(ti, disk->dev);
	kfree(disk);
}

static struct target_type target = {
	.name		= "fpu_busy",
	.version	= {1, 0, 0},
	.module		= THIS_MODULE,
	.ctr		= target_ctr,
	.dtr		= target_dtr,
	.map		= target_map,
	.end_io		= target_end_io,
};

static struct crypto_skcipher **proxy_of(struct crypto_skcipher *tfm)
{
	return crypto_skcipher_ctx(tfm);
}

static int cipher_init(struct crypto_skcipher *tfm)
{
	struct crypto_skcipher *proxy = crypto_alloc_skcipher("xts-aes-xtsproxy", 0, 0);

	if (IS_ERR(proxy))
		return PTR_ERR(proxy);

	*proxy_of(tfm) = proxy;
	crypto_skcipher_set_reqsize(tfm, sizeof(struct skcipher_request) +
					 crypto_skcipher_reqsize(proxy));
	return 0;
}

static void cipher_exit(struct crypto_skcipher *tfm)
{
	crypto_free_skcipher(*proxy_of(tfm));
}

static int cipher_setkey(struct crypto_skcipher *tfm, const u8 *key, unsigned int keylen)
{
	return crypto_skcipher_setkey(*proxy_of(tfm), key, keylen);
}

static int call_proxy(struct skcipher_request *req, int (*crypt)(struct skcipher_request *req))
{
	struct skcipher_request *subreq = skcipher_request_ctx(req);
	struct vectors held;
	int err;

	skcipher_request_set_tfm(subreq, *proxy_of(crypto_skcipher_reqtfm(req)));
	skcipher_request_set_callback(subreq, 0, NULL, NULL);
	skcipher_request_set_crypt(subreq, req->src, req->dst, req->cryptlen, req->iv);

	take_fpu(&held);
	err = crypt(subreq);
	release_fpu(&held);
	return err;
}

static int cipher_encrypt(struct skcipher_request *req)
{
	return call_proxy(req, crypto_skcipher_encrypt);
}

static int cipher_decrypt(struct skcipher_request *req)
{
	return call_proxy(req, crypto_skcipher_decrypt);
}

static struct skcipher_alg cipher = {
	.base = {
		.cra_name		= "fpu_busy(xts(aes))",
		.cra_driver_name	= "xts-aes-fpu-busy",
		.cra_blocksize		= AES_BLOCK_SIZE,
		.cra_ctxsize		= sizeof(struct crypto_skcipher *),
		.cra_module		= THIS_MODULE,
	},
	.min_keysize	= 2 * AES_MIN_KEY_SIZE,
	.max_keysize	= 2 * AES_MAX_KEY_SIZE,
	.ivsize		= AES_BLOCK_SIZE,
	.init		= cipher_init,
	.exit		= cipher_exit,
	.setkey		= cipher_setkey,
	.encrypt	= cipher_encrypt,
	.decrypt	= cipher_decrypt,
};

static int __init fpu_busy_init(void)
{
	int err = dm_register_target(&target);

	if (err)
		return err;

	err = crypto_register_skcipher(&cipher);
	if (err)
		dm_unregister_target(&target);
	return err;
}

static void __exit fpu_busy_exit(void)
{
	crypto_unregister_skcipher(&cipher);
	dm_unregister_target(&target);
}

module_init(fpu_busy_init);
module_exit(fpu_busy_exit);

MODULE_DESCRIPTION("Test aid: complete bios and call xtsproxy while the FPU is taken");
MODULE_LICENSE("GPL");
MODULE_ALIAS("dm-fpu_busy");
MODULE_ALIAS_CRYPTO("xts-aes-fpu-busy");
