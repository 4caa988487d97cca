# SPDX-License-Identifier: GPL-2.0-only
# long read_holding_vectors(int fd, void *buffer, size_t size, uint8_t vectors[16][32])
#
# Load ymm0 to ymm15 from `vectors`, read from offset 0, and store them back. No library code
# runs in between, so only the kernel can change them.
	.globl	read_holding_vectors
read_holding_vectors:
	mov	%rcx, %r8
	.irp	n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovdqu	32*\n(%r8), %ymm\n
	.endr
	xor	%r10d, %r10d
	mov	$17, %eax	# pread64
	syscall
	.irp	n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovdqu	%ymm\n, 32*\n(%r8)
	.endr
	vzeroupper
	ret

	.section .note.GNU-stack, "", @progbits
