// SPDX-License-Identifier: GPL-2.0-only
/*
 * A synchronous xts(aes) that does no cryptography itself. Each request goes
 * to the CPU's best AES-NI or VAES driver if the FPU is usable, and to the
 * kernel's generic XTS if not. Before Linux 6.15, the stock AES-NI driver queues
 * such a request to cryptd instead.
 *
 * Generic AES looks up tables, which can leak the key through the cache. So a
 * caller that can wait should do so while may_use_simd() is false.
 *
 * The idea is from Cloudflare's "Speeding up Linux disk encryption" (2020).
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <crypto/aes.h>
#include <crypto/algapi.h>
#include <crypto/internal/simd.h>
#include <crypto/internal/skcipher.h>
#include <linux/bottom_half.h>
#include <linux/cpufeature.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/notifier.h>
#include <linux/percpu.h>
#include <linux/workqueue.h>
#include <asm/simd.h>

#include "compat.h"

enum xtsproxy_route { ROUTE_GENERIC, ROUTE_AESNI, NR_ROUTES };

struct xtsproxy_ctx {
	/* child[ROUTE_AESNI] is NULL if there was no AES-NI driver. */
	struct crypto_skcipher *child[NR_ROUTES];
};

/*
 * The drivers are chosen at load time, and held. That also registers a generic
 * xts(aes) above our priority, so that a user who asks for any synchronous
 * xts(aes) does not get the proxy for want of another match. They are chosen
 * again when an AES-NI driver arrives, which can also unregister that xts(aes).
 */
static DEFINE_MUTEX(choice_lock);
static atomic_t aesni_arrived;
static struct xtsproxy_ctx chosen;
static char generic_driver[CRYPTO_MAX_ALG_NAME];
static char aesni_driver[CRYPTO_MAX_ALG_NAME];

static DEFINE_PER_CPU(unsigned long, route_requests[NR_ROUTES]);

static struct crypto_skcipher *xtsproxy_alloc(const char *name, u32 type)
{
	/* Masking NEED_FALLBACK, which we set, rules out the proxy itself. */
	return crypto_alloc_skcipher(name, type,
				     type | CRYPTO_ALG_ASYNC |
				     CRYPTO_ALG_NEED_FALLBACK |
				     CRYPTO_ALG_ALLOCATES_MEMORY);
}

static void xtsproxy_free_children(struct xtsproxy_ctx *ctx)
{
	crypto_free_skcipher(ctx->child[ROUTE_AESNI]);
	crypto_free_skcipher(ctx->child[ROUTE_GENERIC]);
}

static bool xtsproxy_is_aesni(const char *driver)
{
	return strstr(driver, "xts-aes-aesni") || strstr(driver, "xts-aes-vaes");
}

/* NULL if there is none. */
static struct crypto_skcipher *xtsproxy_find_aesni(void)
{
	struct crypto_skcipher *tfm;

	if (!boot_cpu_has(X86_FEATURE_AES)) {
		pr_info("this CPU has no AES-NI, all requests will use generic code\n");
		return NULL;
	}

	tfm = xtsproxy_alloc(XTSPROXY_AESNI_NAME, XTSPROXY_AESNI_TYPE);
	/* Where the AES-NI drivers are public, the best match can be generic. */
	if (!IS_ERR(tfm) && !xtsproxy_is_aesni(crypto_skcipher_driver_name(tfm))) {
		crypto_free_skcipher(tfm);
		tfm = ERR_PTR(-ENOENT);
	}
	if (tfm == ERR_PTR(-ENOENT)) {
		pr_warn("until aesni-intel is loaded, all requests will use generic code\n");
		return NULL;
	}

	return tfm;
}

/* Under choice_lock. If it fails, the last choice stands. */
static int xtsproxy_choose(void)
{
	struct crypto_skcipher *generic, *aesni;

	generic = xtsproxy_alloc(XTSPROXY_GENERIC_NAME, 0);
	if (IS_ERR(generic)) {
		pr_err("no generic xts(aes) (%pe): enable CRYPTO_XTS, CRYPTO_ECB and CRYPTO_AES\n",
		       generic);
		return PTR_ERR(generic);
	}

	aesni = xtsproxy_find_aesni();
	if (IS_ERR(aesni)) {
		crypto_free_skcipher(generic);
		return PTR_ERR(aesni);
	}

	xtsproxy_free_children(&chosen);
	chosen.child[ROUTE_GENERIC] = generic;
	chosen.child[ROUTE_AESNI] = aesni;
	strscpy(generic_driver, crypto_skcipher_driver_name(generic), sizeof(generic_driver));
	strscpy(aesni_driver, aesni ? crypto_skcipher_driver_name(aesni) : "",
		sizeof(aesni_driver));
	return 0;
}

/* Under choice_lock. If it fails, the next user tries again. */
static void xtsproxy_catch_up(void)
{
	if (atomic_xchg(&aesni_arrived, 0) && xtsproxy_choose())
		atomic_set(&aesni_arrived, 1);
}

static void xtsproxy_choose_again(struct work_struct *work)
{
	mutex_lock(&choice_lock);
	xtsproxy_catch_up();
	mutex_unlock(&choice_lock);
}

static DECLARE_WORK(choice_work, xtsproxy_choose_again);

/* Choosing can wait for this notifier's chain, so it is left to a worker. */
static int xtsproxy_notice(struct notifier_block *block, unsigned long event, void *data)
{
	const struct crypto_alg *alg = data;

	if (event == CRYPTO_MSG_ALG_LOADED && xtsproxy_is_aesni(alg->cra_driver_name)) {
		atomic_set(&aesni_arrived, 1);
		schedule_work(&choice_work);
	}

	return NOTIFY_DONE;
}

static struct notifier_block xtsproxy_notifier = { .notifier_call = xtsproxy_notice };

static int xtsproxy_alloc_children(struct crypto_skcipher *tfm)
{
	struct xtsproxy_ctx *ctx = crypto_skcipher_ctx(tfm);
	unsigned int reqsize = 0;
	int route;

	for (route = 0; route < NR_ROUTES && chosen.child[route]; route++) {
		struct crypto_skcipher *child;

		child = xtsproxy_alloc(crypto_skcipher_driver_name(chosen.child[route]),
				       route == ROUTE_AESNI ? XTSPROXY_AESNI_TYPE : 0);
		if (IS_ERR(child)) {
			xtsproxy_free_children(ctx);
			return PTR_ERR(child);
		}
		ctx->child[route] = child;
		reqsize = max(reqsize, crypto_skcipher_reqsize(child));
	}

	crypto_skcipher_set_reqsize(tfm, sizeof(struct skcipher_request) + reqsize);
	return 0;
}

static int xtsproxy_init_tfm(struct crypto_skcipher *tfm)
{
	int err;

	mutex_lock(&choice_lock);
	xtsproxy_catch_up();
	err = xtsproxy_alloc_children(tfm);
	mutex_unlock(&choice_lock);

	return err;
}

static void xtsproxy_exit_tfm(struct crypto_skcipher *tfm)
{
	xtsproxy_free_children(crypto_skcipher_ctx(tfm));
}

/* If this fails halfway, the crypto API refuses requests until a key is set. */
static int xtsproxy_setkey(struct crypto_skcipher *tfm, const u8 *key,
			   unsigned int keylen)
{
	u32 flags = crypto_skcipher_get_flags(tfm) & CRYPTO_TFM_REQ_MASK;
	struct xtsproxy_ctx *ctx = crypto_skcipher_ctx(tfm);
	int route, err;

	for (route = 0; route < NR_ROUTES && ctx->child[route]; route++) {
		crypto_skcipher_clear_flags(ctx->child[route], CRYPTO_TFM_REQ_MASK);
		crypto_skcipher_set_flags(ctx->child[route], flags);
		err = crypto_skcipher_setkey(ctx->child[route], key, keylen);
		if (err)
			return err;
	}

	return 0;
}

/*
 * Return a copy of @req, addressed to the driver that can run it here. The
 * answer holds until the request is done: whatever interrupts or preempts us
 * has released the FPU before we run again.
 */
static struct skcipher_request *xtsproxy_route(struct skcipher_request *req)
{
	struct xtsproxy_ctx *ctx = crypto_skcipher_ctx(crypto_skcipher_reqtfm(req));
	struct skcipher_request *subreq = skcipher_request_ctx(req);
	enum xtsproxy_route route = ROUTE_GENERIC;

	if (likely(ctx->child[ROUTE_AESNI] && crypto_simd_usable()))
		route = ROUTE_AESNI;
	this_cpu_inc(route_requests[route]);

	skcipher_request_set_tfm(subreq, ctx->child[route]);
	skcipher_request_set_callback(subreq, skcipher_request_flags(req), NULL, NULL);
	skcipher_request_set_crypt(subreq, req->src, req->dst, req->cryptlen, req->iv);
	return subreq;
}

/*
 * A softirq that interrupted our use of the FPU, and brought another request,
 * would have to take the generic route. So hold softirqs off, unless the caller
 * lets the driver sleep. dm-crypt does not.
 */
static bool xtsproxy_hold_softirqs(u32 flags)
{
	if (!XTSPROXY_SOFTIRQS_INTERRUPT_FPU || !boot_cpu_has(X86_FEATURE_AES) ||
	    (flags & CRYPTO_TFM_REQ_MAY_SLEEP) || in_interrupt() || irqs_disabled())
		return false;

	local_bh_disable();
	return true;
}

static __always_inline int xtsproxy_crypt(struct skcipher_request *req,
					  int (*crypt)(struct skcipher_request *req))
{
	struct skcipher_request *subreq = xtsproxy_route(req);
	bool held = xtsproxy_hold_softirqs(skcipher_request_flags(req));
	int err = crypt(subreq);

	if (held)
		local_bh_enable();
	return err;
}

static int xtsproxy_encrypt(struct skcipher_request *req)
{
	return xtsproxy_crypt(req, crypto_skcipher_encrypt);
}

static int xtsproxy_decrypt(struct skcipher_request *req)
{
	return xtsproxy_crypt(req, crypto_skcipher_decrypt);
}

#ifdef CRYPTO_SKCIPHER_HAS_UNITS
/* If the driver cannot or will not, the caller sends requests, which we route. */
static bool xtsproxy_crypt_units(struct crypto_skcipher *tfm,
				 const struct skcipher_units *units)
{
	struct xtsproxy_ctx *ctx = crypto_skcipher_ctx(tfm);
	struct crypto_skcipher *aesni = ctx->child[ROUTE_AESNI];

	if (!aesni || !crypto_skcipher_crypt_units(aesni, units))
		return false;

	this_cpu_add(route_requests[ROUTE_AESNI], units->count);
	return true;
}
#endif

static struct skcipher_alg xtsproxy_alg = {
	.base = {
		.cra_name		= "xts(aes)",
		.cra_driver_name	= "xts-aes-xtsproxy",
		.cra_priority		= 0,
		.cra_flags		= CRYPTO_ALG_NEED_FALLBACK,
		.cra_blocksize		= AES_BLOCK_SIZE,
		.cra_ctxsize		= sizeof(struct xtsproxy_ctx),
		.cra_module		= THIS_MODULE,
	},
	.min_keysize	= 2 * AES_MIN_KEY_SIZE,
	.max_keysize	= 2 * AES_MAX_KEY_SIZE,
	.ivsize		= AES_BLOCK_SIZE,
	.init		= xtsproxy_init_tfm,
	.exit		= xtsproxy_exit_tfm,
	.setkey		= xtsproxy_setkey,
	.encrypt	= xtsproxy_encrypt,
	.decrypt	= xtsproxy_decrypt,
#ifdef CRYPTO_SKCIPHER_HAS_UNITS
	.crypt_units	= xtsproxy_crypt_units,
#endif
};

static int xtsproxy_refuse_set(const char *val, const struct kernel_param *kp)
{
	return -EPERM;
}

static int xtsproxy_get_requests(char *buffer, const struct kernel_param *kp)
{
	unsigned long route = (unsigned long)kp->arg, sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(route_requests[route], cpu));

	return scnprintf(buffer, PAGE_SIZE, "%lu\n", sum);
}

static int xtsproxy_get_driver(char *buffer, const struct kernel_param *kp)
{
	int length;

	mutex_lock(&choice_lock);
	length = scnprintf(buffer, PAGE_SIZE, "%s\n", (const char *)kp->arg);
	mutex_unlock(&choice_lock);

	return length;
}

static const struct kernel_param_ops requests_ops = {
	.set = xtsproxy_refuse_set,
	.get = xtsproxy_get_requests,
};

static const struct kernel_param_ops driver_ops = {
	.set = xtsproxy_refuse_set,
	.get = xtsproxy_get_driver,
};

module_param_cb(aesni_requests, &requests_ops, (void *)ROUTE_AESNI, 0444);
MODULE_PARM_DESC(aesni_requests, "Requests sent to AES-NI or VAES (read-only)");
module_param_cb(generic_requests, &requests_ops, (void *)ROUTE_GENERIC, 0444);
MODULE_PARM_DESC(generic_requests, "Requests sent to generic code (read-only)");
module_param_cb(aesni_driver, &driver_ops, aesni_driver, 0444);
MODULE_PARM_DESC(aesni_driver, "The AES-NI or VAES driver, if any (read-only)");
module_param_cb(generic_driver, &driver_ops, generic_driver, 0444);
MODULE_PARM_DESC(generic_driver, "The generic driver (read-only)");

static void xtsproxy_drop_choice(void)
{
	crypto_unregister_notifier(&xtsproxy_notifier);
	cancel_work_sync(&choice_work);
	xtsproxy_free_children(&chosen);
}

static int __init xtsproxy_init(void)
{
	int err;

	/* First, so that no driver arrives unseen after the choice. */
	err = crypto_register_notifier(&xtsproxy_notifier);
	if (err)
		return err;

	mutex_lock(&choice_lock);
	err = xtsproxy_choose();
	mutex_unlock(&choice_lock);

	if (!err)
		err = crypto_register_skcipher(&xtsproxy_alg);
	if (err)
		xtsproxy_drop_choice();

	return err;
}

static void __exit xtsproxy_exit(void)
{
	crypto_unregister_skcipher(&xtsproxy_alg);
	xtsproxy_drop_choice();
}

module_init(xtsproxy_init);
module_exit(xtsproxy_exit);

MODULE_DESCRIPTION("Synchronous XTS-AES: AES-NI when the FPU is usable, generic code when not");
MODULE_LICENSE("GPL");
MODULE_ALIAS_CRYPTO("xts-aes-xtsproxy");
/* The internal drivers have no alias by which a lookup could load them. */
MODULE_SOFTDEP("pre: aesni-intel");
