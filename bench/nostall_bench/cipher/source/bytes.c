// SPDX-License-Identifier: GPL-2.0-only
/*
 * bytes DRIVER KEY_BYTES sectors|buffers
 *
 * Compares a page in one call with upstream's request for each sector, and prints how many calls
 * it compared.
 */

#include <err.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "bench.h"

#define PAGE		BENCH_PAGE
#define SECTOR		512
#define BLOCK		16
#define WIDEST_VECTOR	64
#define UNTOUCHED	0xa5

typedef unsigned char u8;
typedef unsigned long long u64;

/* As in <crypto/skcipher_units.h>, which a user program cannot include. */
struct skcipher_units {
	const u8 *src;
	u8 *dst;
	u8 *ivs;
	unsigned int size;
	unsigned int count;
	bool encrypt;
};

bool crypto_skcipher_crypt_units(struct crypto_skcipher *tfm, const struct skcipher_units *units);

static alignas(PAGE) u8 plain[PAGE];
static alignas(PAGE) u8 secret[PAGE];
static alignas(PAGE) u8 ours[PAGE];
static struct crypto_skcipher *tfm;
static unsigned long compared;

static void randomize(void *memory, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		((u8 *)memory)[i] = random();
}

static void convert(void *in, void *out, unsigned int bytes, u64 sector, bool in_one_call)
{
	unsigned long calls = bench_page_calls();

	if (bench_convert(in, out, bytes, sector) || bench_page_calls() != calls + in_one_call)
		errx(1, "dm-crypt did not take the way that was to be compared");
}

static void compare_through_dm_crypt(unsigned int size, bool large_ivs, unsigned int bytes,
				     u64 sector)
{
	u8 *out = ours + PAGE - bytes;

	bench_open(tfm, size, large_ivs, false);
	convert(plain, secret, bytes, sector, false);

	bench_open(tfm, size, large_ivs, true);
	convert(plain, out, bytes, sector, true);
	if (memcmp(out, secret, bytes))
		errx(1, "%u bytes in sectors of %u encrypt wrongly at %#llx", bytes, size, sector);
	convert(out, out, bytes, sector, true);
	if (memcmp(out, plain, bytes))
		errx(1, "%u bytes in sectors of %u decrypt wrongly at %#llx", bytes, size, sector);
	compared += 2;
}

/* The sector number carries into each of its bits and out of the last, at each place in a page. */
static void compare_each_carry(unsigned int size, unsigned int bytes)
{
	for (int bit = 0; bit < 64; bit++) {
		for (unsigned int before = 0; before < bytes; before += size) {
			u64 sector = ((2ULL << bit) - before / SECTOR) & -(u64)(size / SECTOR);

			compare_through_dm_crypt(size, false, bytes, sector);
			compare_through_dm_crypt(size, true, bytes, sector);
		}
	}
}

/* The end of two pages, after which any access is a fault. */
static u8 *fence(void)
{
	u8 *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED || mprotect(pages + 2 * PAGE, PAGE, PROT_NONE))
		err(2, "mmap");
	return pages + 2 * PAGE;
}

static u8 *src_fence, *dst_fence, *iv_fence;

/* The buffers end @src_gap and @dst_gap bytes before a fence. With no @src_gap, it is in place. */
static void compare_call(struct skcipher_units units, const u64 *sectors,
			 const unsigned int *src_gap, unsigned int dst_gap)
{
	static u8 expected[2 * PAGE];
	const u8 *input = units.encrypt ? plain : secret;
	unsigned int bytes = units.size * units.count;
	u8 *src;

	units.dst = dst_fence - dst_gap - bytes;
	src = src_gap ? src_fence - *src_gap - bytes : units.dst;
	units.src = src;
	units.ivs = iv_fence - units.count * BLOCK;
	memset(units.ivs, 0, units.count * BLOCK);
	for (unsigned int i = 0; i < units.count; i++)
		memcpy(units.ivs + i * BLOCK, &sectors[i], sizeof(*sectors));
	memset(dst_fence - sizeof(expected), UNTOUCHED, sizeof(expected));
	memcpy(src, input, bytes);
	memcpy(expected, dst_fence - sizeof(expected), sizeof(expected));

	/* A driver may decline a size that no sector has, if it changes nothing. */
	if (crypto_skcipher_crypt_units(tfm, &units))
		memcpy(expected + sizeof(expected) - dst_gap - bytes,
		       units.encrypt ? secret : plain, bytes);
	else if (units.size % SECTOR == 0 || memcmp(units.ivs, sectors, sizeof(*sectors)))
		errx(1, "%u units of %u bytes were declined wrongly", units.count, units.size);

	if (memcmp(dst_fence - sizeof(expected), expected, sizeof(expected)) ||
	    (src_gap && memcmp(src, input, bytes)))
		errx(1, "%u units of %u bytes %s wrongly, from %p to %p", units.count, units.size,
		     units.encrypt ? "encrypt" : "decrypt", units.src, units.dst);
	compared++;
}

static void compare_each_alignment(unsigned int size, unsigned int count)
{
	static alignas(PAGE) u8 unit[PAGE];
	unsigned int gaps = size % SECTOR ? 1 : WIDEST_VECTOR;
	u64 sectors[PAGE / BLOCK];

	/* Without stealing, a unit's ciphertext is the start of that of any longer one. */
	bench_open(tfm, PAGE, false, false);
	for (unsigned int i = 0; i < count; i++) {
		randomize(&sectors[i], sizeof(*sectors));
		memcpy(unit, plain + i * size, size);
		convert(unit, ours, PAGE, sectors[i], false);
		memcpy(secret + i * size, ours, size);
	}

	for (int encrypt = 0; encrypt < 2; encrypt++) {
		struct skcipher_units units = { .size = size, .count = count, .encrypt = encrypt };

		for (unsigned int gap = 0; gap < gaps; gap++) {
			compare_call(units, sectors, NULL, gap);
			compare_call(units, sectors, &gap, gap);
			compare_call(units, sectors, &gap, random() % WIDEST_VECTOR);
		}
	}
}

int main(int count, char **words)
{
	u8 key[64];

	if (count != 4 || !bench_driver(words[1]))
		errx(2, "give a driver, a key's bytes, and sectors or buffers");

	randomize(key, sizeof(key));
	randomize(plain, PAGE);
	tfm = bench_cipher(bench_driver(words[1]), key, atoi(words[2]), true);
	if (!tfm)
		errx(1, "the driver refused the key");

	if (!strcmp(words[3], "sectors")) {
		for (unsigned int size = SECTOR; size <= PAGE; size *= 2)
			for (unsigned int bytes = size; bytes <= PAGE; bytes += size)
				compare_each_carry(size, bytes);
	} else {
		src_fence = fence();
		dst_fence = fence();
		iv_fence = fence();
		for (unsigned int size = BLOCK; size <= PAGE; size += BLOCK)
			for (unsigned int units = 1; units * size <= PAGE; units++)
				compare_each_alignment(size, units);
	}
	printf("%lu\n", compared);

	return 0;
}
