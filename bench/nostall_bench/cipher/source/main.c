// SPDX-License-Identifier: GPL-2.0-only
/*
 * time DRIVER SECTOR_BYTES FORCE_INLINE UNITS MILLISECONDS
 *
 * Prints the nanoseconds to encrypt a page, those to decrypt one, and in hex a page that it
 * encrypted. The key and the plaintext count up from 0, and the page's sectors cross 2^32.
 */

#include <err.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench.h"

#define FIRST_SECTOR	((1ULL << 32) - 4)
#define KEY_BYTES	64
#define BATCH		256

static alignas(BENCH_PAGE) unsigned char plain[BENCH_PAGE];
static alignas(BENCH_PAGE) unsigned char secret[BENCH_PAGE];
static alignas(BENCH_PAGE) unsigned char scratch[BENCH_PAGE];

static void convert(void *in, void *out, unsigned long long sector)
{
	if (bench_convert(in, out, BENCH_PAGE, sector))
		errx(1, "the kernel's code refused a page");
}

/* Of this thread alone, so that another program's turn does not count. */
static double cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double ns_for_a_page(void *in, double milliseconds)
{
	double start = cpu_ns(), spent;
	unsigned long pages = 0;

	do {
		for (int i = 0; i < BATCH; i++)
			convert(in, scratch, 8 * pages++);
		spent = cpu_ns() - start;
	} while (spent < milliseconds * 1e6);

	return spent / pages;
}

int main(int count, char **words)
{
	struct skcipher_alg *driver = count == 6 ? bench_driver(words[1]) : NULL;
	struct crypto_skcipher *tfm;
	double milliseconds;

	if (!driver)
		errx(2, "give a driver of aesni-intel, and four numbers");

	for (int i = 0; i < BENCH_PAGE; i++)
		plain[i] = i;

	tfm = bench_cipher(driver, plain, KEY_BYTES, atoi(words[4]));
	if (!tfm)
		errx(1, "the driver refused the key");
	bench_open(tfm, atoi(words[2]), 0, atoi(words[3]));

	convert(plain, secret, FIRST_SECTOR);
	memcpy(scratch, secret, BENCH_PAGE);
	convert(scratch, scratch, FIRST_SECTOR);
	if (memcmp(scratch, plain, BENCH_PAGE))
		errx(1, "a page did not decrypt to what was encrypted");
	if (!bench_page_calls() != !atoi(words[4]))
		errx(1, "dm-crypt did not take the way that was to be timed");

	/* The first turn warms the caches, and lets the CPU reach its speed. */
	milliseconds = atof(words[5]);
	ns_for_a_page(plain, milliseconds / 2);
	printf("%.1f ", ns_for_a_page(plain, milliseconds));
	printf("%.1f ", ns_for_a_page(scratch, milliseconds));
	for (int i = 0; i < BENCH_PAGE; i++)
		printf("%02x", secret[i]);
	putchar('\n');

	return 0;
}
