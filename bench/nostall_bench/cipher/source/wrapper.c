// SPDX-License-Identifier: GPL-2.0-only
/* A driver behind the SIMD wrapper and cryptd, as dm-crypt gets it. */

#include <crypto/cryptd.c>
#include <crypto/simd.c>

#include "bench.h"

extern const struct crypto_type *const bench_skcipher_type;

/* The kernel's FPU code asks who is running. */
static struct task_struct task = { .flags = PF_KTHREAD };
DEFINE_PER_CPU_ALIGNED(struct pcpu_hot, pcpu_hot) = { .current_task = &task };

static struct skcipher_alg wrapper_alg = {
	.encrypt	= simd_skcipher_encrypt,
	.decrypt	= simd_skcipher_decrypt,
};

static union {
	struct crypto_skcipher tfm;
	u8 with_context[2048];
} wrapper __aligned(64), cryptd __aligned(64), inner __aligned(64);

struct crypto_skcipher *bench_cipher(struct skcipher_alg *driver, const unsigned char *key,
				     unsigned int key_bytes, int with_units)
{
	struct simd_skcipher_ctx *wrapper_ctx = crypto_skcipher_ctx(&wrapper.tfm);
	struct cryptd_skcipher_ctx *cryptd_ctx = crypto_skcipher_ctx(&cryptd.tfm);

	driver->base.cra_type = bench_skcipher_type;
	driver->base.cra_flags |= CRYPTO_ALG_TYPE_SKCIPHER;
	inner.tfm.base.__crt_alg = &driver->base;

	refcount_set(&cryptd_ctx->refcnt, 1);
	cryptd_ctx->child = &inner.tfm;

	wrapper_alg.base.cra_type = bench_skcipher_type;
	wrapper_alg.base.cra_flags = CRYPTO_ALG_TYPE_SKCIPHER;
	wrapper_alg.crypt_units = with_units ? simd_skcipher_crypt_units : NULL;
	wrapper.tfm.base.__crt_alg = &wrapper_alg.base;
	wrapper.tfm.reqsize = sizeof(struct skcipher_request);
	wrapper_ctx->cryptd_tfm = container_of(&cryptd.tfm, struct cryptd_skcipher, base);

	if (driver->init && driver->init(&inner.tfm))
		return NULL;

	return driver->setkey(&inner.tfm, key, key_bytes) ? NULL : &wrapper.tfm;
}
