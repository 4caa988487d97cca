/* SPDX-License-Identifier: GPL-2.0-only */
/* Shared by the user's side and the kernel's, which have no header in common. */
#ifndef BENCH_H
#define BENCH_H

#define BENCH_PAGE	4096

struct crypto_skcipher;
struct skcipher_alg;

/* NULL if aesni-intel has no such driver. */
struct skcipher_alg *bench_driver(const char *name);
struct crypto_skcipher *bench_cipher(struct skcipher_alg *driver, const unsigned char *key,
				     unsigned int key_bytes, int with_units);
void bench_open(struct crypto_skcipher *tfm, unsigned int sector_size, int large_ivs,
		int force_inline);
/* A read is decrypted in place, so it has @in at @out. Not 0 if it fails. */
int bench_convert(void *in, void *out, unsigned int bytes, unsigned long long sector);
unsigned long bench_page_calls(void);

#endif
