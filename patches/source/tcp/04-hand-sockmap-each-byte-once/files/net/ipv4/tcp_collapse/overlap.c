// SPDX-License-Identifier: GPL-2.0-only
/* Cutting off what a reader that takes whole skbs has had already. */

#include <linux/sizes.h>
#include <net/tcp_collapse.h>

#include "compat.h"

/* The first program goes on from the reader. It can leave copied_seq anywhere,
 * so a later one goes on from it, or if data came in between, from a place that
 * lies in no skb. Cutting too little is what the stock kernel does.
 */
void __tcp_collapse_start_handing(struct tcp_sock *tp)
{
	u32 copied = READ_ONCE(tp->copied_seq), nxt = READ_ONCE(tp->rcv_nxt);
	u32 *handed = &tp->collapse.handed_seq;

	if (!*handed)
		*handed = before(copied, nxt) ? copied : nxt;
	else if (*handed != nxt)
		*handed = nxt + SZ_1G;
}

/* A copy of @skb without its first @seen bytes. The pages are shared. */
static struct sk_buff *tcp_skb_rest(struct sk_buff *skb, u32 seen)
{
	/* pskb_extract() cannot start at the end, where only a FIN is new. */
	struct sk_buff *rest = pskb_extract(skb, seen < skb->len ? seen : 0,
					    skb->len - seen, GFP_ATOMIC);

	if (!rest)
		return NULL;

	TCP_SKB_CB(rest)->seq += seen;
	/* The headers stayed behind. */
	skb_reset_mac_header(rest);
	skb_reset_network_header(rest);
	skb_reset_transport_header(rest);
	return rest;
}

/**
 * __tcp_collapse_cut_overlap - replace the head of the receive queue by its rest
 * @sk: the locked socket
 * @skb: that head
 * @seen: how much of it to cut off, at most its length
 *
 * Return: the new head, which is not charged and which the caller must dequeue.
 * NULL if there was no memory, and then nothing has changed.
 */
struct sk_buff *__tcp_collapse_cut_overlap(struct sock *sk, struct sk_buff *skb,
					   u32 seen)
{
	struct sk_buff *rest;

	/* No program or reader can get at device memory. */
	if (!skb_frags_readable(skb))
		return skb;

	rest = tcp_skb_rest(skb, seen);
	if (rest) {
		__skb_unlink(skb, &sk->sk_receive_queue);
		__kfree_skb(skb);
		__skb_queue_head(&sk->sk_receive_queue, rest);
	}
	return rest;
}
