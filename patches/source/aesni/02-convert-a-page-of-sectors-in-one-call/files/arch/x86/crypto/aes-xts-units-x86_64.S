/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * AES-XTS of several data units that lie back to back, such as a page's sectors
 *
 * The round keys are loaded once, and each unit's first tweaks are computed
 * under the last rounds of the unit before, so the AES pipeline never drains.
 *
 * The rounds, the registers and the step from one set of tweaks to the next are
 * those of the file included here, in whose place this one is built.
 */

#include "aes-xts-avx-x86_64.S"

.section .rodata
.p2align 6
	// Lane n of each table is for multiplying a tweak by x^n.  A right shift
	// by 64 gives zero.
.Lunit_left_shifts:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	.quad	\n, \n
.endr
.Lunit_right_shifts:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	.quad	64 - \n, 64 - \n
.endr
.text

// Given a unit's first tweak at (TWEAK), compute vector \n of its first set of
// tweaks in \dst.  \prev is vector \n - 1.  Clobbers V5.
.macro	_unit_tweakvec	n, prev, dst
.if VL > 16
	// No vector waits for another, unlike in _compute_first_set_of_tweaks.
	_vbroadcast128	(TWEAK), V5
	vpsrlvq		.Lunit_right_shifts+\n*VL(%rip), V5, V5
	vpclmulqdq	$0x01, GF_POLY, V5, \dst
	vpslldq		$8, V5, V5
	_vpxor		V5, \dst, \dst
	_vbroadcast128	(TWEAK), V5
	vpsllvq		.Lunit_left_shifts+\n*VL(%rip), V5, V5
	_vpxor		V5, \dst, \dst
.elseif \n == 0
	vmovdqu		(TWEAK), \dst
.else
	_next_tweak	\prev, V5, \dst
.endif
.endm

// Like _tweak_step, but the next set of tweaks is the first of the unit whose
// tweak is at (TWEAK).
.macro	_tweak_step_next_unit	i
.if \i == 0
	_unit_tweakvec	0, , NEXT_TWEAK0
.elseif \i == 4
	_unit_tweakvec	1, NEXT_TWEAK0, NEXT_TWEAK1
.elseif \i == 8
	_unit_tweakvec	2, NEXT_TWEAK1, NEXT_TWEAK2
.elseif \i == 12
	_unit_tweakvec	3, NEXT_TWEAK2, NEXT_TWEAK3
.elseif \i == 1000
	_vmovdqu	NEXT_TWEAK0, TWEAK0
	_vmovdqu	NEXT_TWEAK1, TWEAK1
	_vmovdqu	NEXT_TWEAK2, TWEAK2
	_vmovdqu	NEXT_TWEAK3, TWEAK3
.endif
.endm

// _vaes_4x interleaves this with its rounds.  The included file's functions are
// assembled by now, and keep their own.
.purgem	_tweak_step
.macro	_tweak_step	i
.if ENDS_UNIT
	_tweak_step_next_unit	\i
.elseif VL == 16
	_tweak_step_mulx	\i
.else
	_tweak_step_pclmul	\i
.endif
.endm

// \last is "last" or blank.
.macro	_unit_vaes	enc, last, key, data
.if \enc
	vaesenc\last	\key, \data, \data
.else
	vaesdec\last	\key, \data, \data
.endif
.endm

// Before Linux 6.14, _vaes_4x takes one more argument and hands it on to _vaes.
// The assembler cannot test for that, so _vaes_4x is called by keyword, which
// leaves the argument blank, and this _vaes takes both forms.
.purgem	_vaes
.macro	_vaes	enc, arg1, arg2, arg3
.ifb \arg1
	_unit_vaes	\enc, , \arg2, \arg3
.else
	_unit_vaes	\enc, , \arg1, \arg2
.endif
.endm

// En/decrypt 4*VL bytes, and advance SRC, DST and TWEAK[0-3].
.macro	_unit_crypt_4x	enc, ends_unit
	.set	ENDS_UNIT, \ends_unit
.irp n, 0,1,2,3
	_vmovdqu	\n*VL(SRC), V\n
	_xor3		KEY0, TWEAK\n, V\n
.endr
	cmp		$24, KEYLEN
	jl		.Laes128\@
	je		.Laes192\@
	_vaes_4x	enc=\enc, i=1
	_vaes_4x	enc=\enc, i=2
.Laes192\@:
	_vaes_4x	enc=\enc, i=3
	_vaes_4x	enc=\enc, i=4
.Laes128\@:
.irp i, 5,6,7,8,9,10,11,12,13
	_vaes_4x	enc=\enc, i=\i
.endr
	_tweak_step	18
	_tweak_step	19

	// The last round ends by XORing its key, so the tweak can go into that.
	_vbroadcast128	7*16(KEY), V4
.irp n, 0,1,2,3
	_vpxor		TWEAK\n, V4, V5
	_unit_vaes	\enc, last, V5, V\n
	_vmovdqu	V\n, \n*VL(DST)
.endr
	_tweak_step	1000
	add		$4*VL, SRC
	add		$4*VL, DST
.endm

.macro	_aes_xts_crypt_units	enc
	_define_aliases
	.set	UNITS_LEFT,	%r9d
	.set	UNIT_REST,	%r10d	// Bytes before the unit's last 4*VL
	.set	TWEAK_AFTER,	%r11

	movl		480(KEY), KEYLEN
	_setup_round_keys	\enc
	_vbroadcast128	.Lgf_poly(%rip), GF_POLY
	_unit_tweakvec	0, , TWEAK0
	_unit_tweakvec	1, TWEAK0, TWEAK1
	_unit_tweakvec	2, TWEAK1, TWEAK2
	_unit_tweakvec	3, TWEAK2, TWEAK3

.Lunit\@:
	lea		-4*VL(LEN64), UNIT_REST
.Lwithin_unit\@:
	_unit_crypt_4x	\enc, ends_unit=0
	sub		$4*VL, UNIT_REST
	jg		.Lwithin_unit\@

	// No tweak follows the last unit's, so that one is read again.
	lea		16(TWEAK), TWEAK_AFTER
	dec		UNITS_LEFT
	cmovnz		TWEAK_AFTER, TWEAK
	_unit_crypt_4x	\enc, ends_unit=1
	test		UNITS_LEFT, UNITS_LEFT
	jnz		.Lunit\@

.if VL > 16
	vzeroupper
.endif
	RET
.endm

// void aes_xts_{en,de}crypt_units_##suffix(const struct crypto_aes_ctx *key,
//					    const u8 *src, u8 *dst,
//					    unsigned int size, const u8 *tweaks,
//					    unsigned int count);
//
// |size| is each unit's, and a multiple of 512.  Neither it nor |count| is 0.
// |tweaks| has each unit's IV, encrypted with the tweak key.
//
// They are defined if the included file has functions with that suffix.
.macro	_define_units_funcs	suffix, vl, evex
.ifdef aes_xts_encrypt_\suffix
	.set	VL, \vl
	.set	USE_AVX10, \evex	// Later kernels call it USE_AVX512.
	.set	USE_AVX512, \evex
SYM_TYPED_FUNC_START(aes_xts_encrypt_units_\suffix)
	_aes_xts_crypt_units	1
SYM_FUNC_END(aes_xts_encrypt_units_\suffix)
SYM_TYPED_FUNC_START(aes_xts_decrypt_units_\suffix)
	_aes_xts_crypt_units	0
SYM_FUNC_END(aes_xts_decrypt_units_\suffix)
.endif
.endm

_define_units_funcs	aesni_avx, vl=16, evex=0
_define_units_funcs	vaes_avx2, vl=32, evex=0
_define_units_funcs	vaes_avx10_256, vl=32, evex=1
_define_units_funcs	vaes_avx10_512, vl=64, evex=1
_define_units_funcs	vaes_avx512, vl=64, evex=1
