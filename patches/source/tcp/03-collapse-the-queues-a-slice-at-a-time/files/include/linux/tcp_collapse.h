/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _LINUX_TCP_COLLAPSE_H
#define _LINUX_TCP_COLLAPSE_H

#include <linux/types.h>

struct sk_buff;

/**
 * struct tcp_collapse_state - what a socket remembers between overflows
 * @cursor: where the next slice starts in the receive queue. The skb may be
 *	gone: only tcp_slice_cursor() can tell.
 * @cursor_pos: where @cursor ends in the stream
 * @ofo_seq: where the next slice starts in the out-of-order queue
 * @credit: how much work the peer has paid for
 * @seen_rmem: sk_rmem_alloc when the last overflow had been dealt with
 * @seen_bytes: the low bits of bytes_received at that time
 * @sliced_at: tcp_jiffies32 at the last slice
 * @sliced_rmem: sk_rmem_alloc before that slice
 * @debt: memory that was admitted beyond the buffer, and not yet won back
 * @backlog_end: with @backlog, the sequence number at which that data ends
 * @backlog: the queues hold data that a whole collapse would have packed
 * @poor_slice: the last slice did more walking than freeing
 * @window_lent: the window is wider than the free space warrants
 *
 * Protected by the socket lock. All zeroes is the initial state.
 */
struct tcp_collapse_state {
	struct sk_buff	*cursor;
	u64		cursor_pos;
	u32		ofo_seq;
	u32		credit;
	u32		seen_rmem;
	u32		seen_bytes;
	u32		sliced_at;
	u32		sliced_rmem;
	u32		debt;
	u32		backlog_end;
	bool		backlog;
	bool		poor_slice;
	bool		window_lent;
};

#endif /* _LINUX_TCP_COLLAPSE_H */
