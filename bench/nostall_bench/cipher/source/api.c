// SPDX-License-Identifier: GPL-2.0-only
/* crypto_skcipher_encrypt() and its like, and the type that they expect of a driver. */

#include <crypto/skcipher.c>

const struct crypto_type *const bench_skcipher_type = &crypto_skcipher_type;
