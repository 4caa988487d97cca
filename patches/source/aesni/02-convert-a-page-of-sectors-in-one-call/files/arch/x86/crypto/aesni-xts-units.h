/* SPDX-License-Identifier: GPL-2.0-only */
/* crypt_units() for each XTS driver. Part of aesni-intel_glue.c. */
#ifndef AESNI_XTS_UNITS_H
#define AESNI_XTS_UNITS_H

#include <crypto/internal/simd.h>
#include <crypto/skcipher_units.h>
#include <linux/hash.h>
#include <linux/slab.h>

static struct crypto_aes_ctx *xts_key(struct crypto_skcipher *tfm, bool tweak)
{
#ifdef AESNI_HAS_RAW_XTS_CTX
	struct aesni_xts_ctx *ctx = crypto_skcipher_ctx(tfm);

	return aes_ctx(tweak ? ctx->raw_tweak_ctx : ctx->raw_crypt_ctx);
#else
	return tweak ? &aes_xts_ctx(tfm)->tweak_ctx : &aes_xts_ctx(tfm)->crypt_ctx;
#endif
}

#ifdef AESNI_HAS_ONE_XTS_DRIVER
/* This assembly takes the output first. */
static void xts_encrypt_unit(const struct crypto_aes_ctx *key, const u8 *src,
			     u8 *dst, unsigned int len, u8 *tweak)
{
	aesni_xts_encrypt(key, dst, src, len, tweak);
}

static void xts_decrypt_unit(const struct crypto_aes_ctx *key, const u8 *src,
			     u8 *dst, unsigned int len, u8 *tweak)
{
	aesni_xts_decrypt(key, dst, src, len, tweak);
}
#else
#define xts_encrypt_unit aesni_xts_encrypt
#define xts_decrypt_unit aesni_xts_decrypt
#endif

/* Take the FPU, and turn each IV into its unit's first tweak. */
static bool xts_begin_units(struct crypto_skcipher *tfm, const struct skcipher_units *units)
{
	if (!crypto_simd_usable())
		return false;

	kernel_fpu_begin();
	/* ECB works on several blocks at once. */
	aesni_ecb_enc(xts_key(tfm, true), units->ivs, units->ivs, units->count * AES_BLOCK_SIZE);
	return true;
}

/* Without AVX, the driver's own routine takes one unit after another. */
static bool xts_units_aesni(struct crypto_skcipher *tfm, const struct skcipher_units *units)
{
	const struct crypto_aes_ctx *key = xts_key(tfm, false);
	const unsigned int size = units->size;
	unsigned int i;

	if (!xts_begin_units(tfm, units))
		return false;

	for (i = 0; i < units->count; i++) {
		const u8 *src = units->src + i * size;
		u8 *dst = units->dst + i * size;
		u8 *tweak = units->ivs + i * AES_BLOCK_SIZE;

		if (units->encrypt)
			xts_encrypt_unit(key, src, dst, size, tweak);
		else
			xts_decrypt_unit(key, src, dst, size, tweak);
	}
	kernel_fpu_end();

	return true;
}

#if defined(CONFIG_X86_64) && !defined(AESNI_HAS_ONE_XTS_DRIVER)

/* The routines of aes-xts-units-x86_64.S take units of a multiple of this size. */
#define XTS_UNIT_STEP		512

typedef void xts_units_func(const struct crypto_aes_ctx *key, const u8 *src, u8 *dst,
			    unsigned int size, const u8 *tweaks, unsigned int count);

#define XTS_TRIAL_UNITS		2
#define XTS_TRIAL_SIZE		(2 * XTS_UNIT_STEP)

struct xts_trial {
	struct crypto_aes_ctx key;
	u8 tweaks[XTS_TRIAL_UNITS][AES_BLOCK_SIZE];
	u8 data[XTS_TRIAL_UNITS][XTS_TRIAL_SIZE];
	u8 together[XTS_TRIAL_UNITS][XTS_TRIAL_SIZE];
};

/* Does @crypt_units give the bytes of @crypt, with each size of key? */
static noinline bool xts_units_agree(struct xts_trial *trial, xts_units_func *crypt_units,
				     xts_crypt_func crypt)
{
	unsigned int key_length, i;

	for (key_length = AES_KEYSIZE_128; key_length <= AES_KEYSIZE_256; key_length += 8) {
		/* Any round keys will do, as both routines get the same. */
		for (i = 0; i < sizeof(*trial); i++)
			((u8 *)trial)[i] = hash_32(i * i + key_length, 8);
		trial->key.key_length = key_length;

		kernel_fpu_begin();
		crypt_units(&trial->key, (u8 *)trial->data, (u8 *)trial->together, XTS_TRIAL_SIZE,
			    (u8 *)trial->tweaks, XTS_TRIAL_UNITS);
		for (i = 0; i < XTS_TRIAL_UNITS; i++)
			crypt(&trial->key, trial->data[i], trial->data[i], XTS_TRIAL_SIZE,
			      trial->tweaks[i]);
		kernel_fpu_end();

		if (memcmp(trial->data, trial->together, sizeof(trial->data)))
			return false;
	}

	return true;
}

/*
 * The crypto self-tests never call crypt_units(), and its assembly is made of
 * macros that another file may change. So a driver declines every call until
 * that assembly has given the bytes of the driver's own, on this CPU.
 */
#define DEFINE_XTS_UNITS(suffix)						\
asmlinkage xts_units_func aes_xts_encrypt_units_##suffix;			\
asmlinkage xts_units_func aes_xts_decrypt_units_##suffix;			\
static bool xts_units_ok_##suffix __read_mostly;				\
										\
static int xts_units_init_##suffix(struct crypto_skcipher *tfm)			\
{										\
	struct xts_trial *trial;						\
	bool ok;								\
										\
	if (READ_ONCE(xts_units_ok_##suffix))					\
		return 0;							\
										\
	trial = kmalloc(sizeof(*trial), GFP_KERNEL);				\
	if (!trial)								\
		return 0;	/* the next tfm tries again */			\
										\
	ok = xts_units_agree(trial, aes_xts_encrypt_units_##suffix,		\
			     aes_xts_encrypt_##suffix) &&			\
	     xts_units_agree(trial, aes_xts_decrypt_units_##suffix,		\
			     aes_xts_decrypt_##suffix);				\
	kfree(trial);								\
	WARN_ONCE(!ok, "%s: crypt_units() gives wrong bytes, and is off\n",	\
		  crypto_skcipher_driver_name(tfm));				\
	WRITE_ONCE(xts_units_ok_##suffix, ok);					\
	return 0;								\
}										\
										\
static bool xts_units_##suffix(struct crypto_skcipher *tfm,			\
			       const struct skcipher_units *units)		\
{										\
	const struct crypto_aes_ctx *key = xts_key(tfm, false);			\
										\
	if (!READ_ONCE(xts_units_ok_##suffix) || units->size % XTS_UNIT_STEP ||	\
	    !xts_begin_units(tfm, units))					\
		return false;							\
										\
	if (units->encrypt)							\
		aes_xts_encrypt_units_##suffix(key, units->src, units->dst,	\
					       units->size, units->ivs,		\
					       units->count);			\
	else									\
		aes_xts_decrypt_units_##suffix(key, units->src, units->dst,	\
					       units->size, units->ivs,		\
					       units->count);			\
	kernel_fpu_end();							\
										\
	return true;								\
}

#endif

#endif
