/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _TCP_COLLAPSE_SLICE_H
#define _TCP_COLLAPSE_SLICE_H

#include <linux/sizes.h>
#include <net/tcp_collapse.h>

static inline int tcp_rmem(const struct sock *sk)
{
	return atomic_read(&sk->sk_rmem_alloc);
}

/* Payload that has arrived in order. Nothing can make it take less memory. */
static inline u32 tcp_unread(const struct tcp_sock *tp)
{
	return tp->rcv_nxt - tp->copied_seq;
}

/* The work of one slice, in bytes. The floor is enough to pay for a GRO packet. */
static inline int tcp_slice_budget(int limit)
{
	return max(limit >> 3, SZ_256K);
}

/* A socket that is still over its buffer may trade freed memory for new. */
static inline bool tcp_made_room(const struct sock *sk,
				 const struct sk_buff *in_skb, int rmem_before)
{
	return tcp_rmem(sk) <= sk->sk_rcvbuf ||
	       rmem_before - tcp_rmem(sk) >= (int)in_skb->truesize;
}

bool tcp_collapse_slice(struct sock *sk, const struct sk_buff *in_skb, int limit);

#endif /* _TCP_COLLAPSE_SLICE_H */
