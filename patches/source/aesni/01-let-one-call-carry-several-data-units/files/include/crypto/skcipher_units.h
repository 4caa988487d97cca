/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Several data units, such as a page's sectors, in one call.
 *
 * This is not a struct skcipher_request, so that it cannot reach a driver or a
 * template that would take it for one long message.
 */
#ifndef _CRYPTO_SKCIPHER_UNITS_H
#define _CRYPTO_SKCIPHER_UNITS_H

#include <crypto/skcipher.h>

/**
 * struct skcipher_units - data units that lie back to back
 * @src: the input
 * @dst: the output, which is @src or does not overlap it
 * @ivs: an IV for each unit, back to back. A call that succeeds destroys them.
 * @size: of each unit: a multiple of the block size, and not 0
 * @count: of units: at least 1, and a page at most in all
 * @encrypt: or else decrypt
 */
struct skcipher_units {
	const u8 *src;
	u8 *dst;
	u8 *ivs;
	unsigned int size;
	unsigned int count;
	bool encrypt;
};

/* Not inline, so that a module which uses them cannot load on a kernel without. */
bool crypto_skcipher_has_units(struct crypto_skcipher *tfm);
bool crypto_skcipher_crypt_units(struct crypto_skcipher *tfm,
				 const struct skcipher_units *units);

#endif /* _CRYPTO_SKCIPHER_UNITS_H */
