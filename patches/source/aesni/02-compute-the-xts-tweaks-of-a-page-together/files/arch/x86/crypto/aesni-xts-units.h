/* SPDX-License-Identifier: GPL-2.0-only */
/* crypt_units() for each XTS driver. Part of aesni-intel_glue.c. */
#ifndef AESNI_XTS_UNITS_H
#define AESNI_XTS_UNITS_H

#include <crypto/internal/simd.h>
#include <crypto/skcipher_units.h>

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
typedef void (*xts_crypt_func)(const struct crypto_aes_ctx *key, const u8 *src,
			       u8 *dst, unsigned int len, u8 *tweak);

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

/* Inlined, so that the calls in the loop are direct. */
static __always_inline bool xts_crypt_units(struct crypto_skcipher *tfm,
					    const struct skcipher_units *units,
					    xts_crypt_func crypt)
{
	const struct crypto_aes_ctx *key = xts_key(tfm, false);
	const unsigned int size = units->size, count = units->count;
	unsigned int i;

	if (!crypto_simd_usable())
		return false;

	kernel_fpu_begin();
	/* A tweak is its IV, encrypted. ECB works on several blocks at once. */
	aesni_ecb_enc(xts_key(tfm, true), units->ivs, units->ivs, count * AES_BLOCK_SIZE);
	for (i = 0; i < count; i++)
		crypt(key, units->src + i * size, units->dst + i * size, size,
		      units->ivs + i * AES_BLOCK_SIZE);
	kernel_fpu_end();

	return true;
}

#define DEFINE_XTS_UNITS(suffix, encrypt_unit, decrypt_unit)			\
static bool xts_units_##suffix(struct crypto_skcipher *tfm,			\
			       const struct skcipher_units *units)		\
{										\
	return units->encrypt ? xts_crypt_units(tfm, units, encrypt_unit) :	\
				xts_crypt_units(tfm, units, decrypt_unit);	\
}

DEFINE_XTS_UNITS(aesni, xts_encrypt_unit, xts_decrypt_unit)

#endif
