// SPDX-License-Identifier: GPL-2.0-only
/* The out-of-order queue of a socket above tcp_collapse_max_bytes.
 *
 * When a hole fills, all that follows it must be acknowledged at once, or the
 * sender takes it for reneging. That work cannot be put off, so keep the skbs
 * few.
 */

#include "compat.h"
#include "pack.h"
#include "slice.h"

/* A network card's full frames coalesce into skbs that are longer than this. */
#define TCP_OFO_SHORT		SZ_16K

/* So many short skbs in a row are packed, or fewer with thrice that payload. */
#define TCP_OFO_RUN		32

static bool tcp_skb_is_short(const struct sk_buff *skb)
{
	return skb && skb->len < TCP_OFO_SHORT && skb_frags_readable(skb) &&
	       !(TCP_SKB_CB(skb)->tcp_flags & (TCPHDR_SYN | TCPHDR_FIN));
}

static bool tcp_ofo_can_join(const struct sk_buff *prev, const struct sk_buff *skb)
{
	return tcp_skb_is_short(prev) && tcp_skb_is_short(skb) &&
	       !before(TCP_SKB_CB(prev)->end_seq, TCP_SKB_CB(skb)->seq) &&
	       tcp_skb_can_collapse_rx(prev, skb);
}

/* Pack the short skbs around @skb, which has just been queued and may be freed. */
void __tcp_collapse_pack_ofo(struct sock *sk, struct sk_buff *skb)
{
	struct tcp_run run = {
		.first		= skb,
		.last		= skb,
		.start		= TCP_SKB_CB(skb)->seq,
		.end		= TCP_SKB_CB(skb)->end_seq,
		.truesize	= skb->truesize,
		.counter	= LINUX_MIB_TCPCOLLAPSEOFOPACKED,
	};
	int count;

	for (count = 1; count < TCP_OFO_RUN && run.end - run.start < 3 * TCP_OFO_SHORT; count++) {
		skb = skb_rb_prev(run.first);
		if (tcp_ofo_can_join(skb, run.first)) {
			run.first = skb;
			run.start = TCP_SKB_CB(skb)->seq;
		} else {
			skb = skb_rb_next(run.last);
			if (!tcp_ofo_can_join(run.last, skb))
				return;
			run.last = skb;
		}

		run.truesize += skb->truesize;
		if (after(TCP_SKB_CB(skb)->end_seq, run.end))
			run.end = TCP_SKB_CB(skb)->end_seq;
	}

	if (count > 1)
		tcp_pack_run(sk, &run);
}

static struct sk_buff *tcp_ofo_first_after(const struct tcp_sock *tp, u32 seq)
{
	struct rb_node *node = tp->out_of_order_queue.rb_node, *first = NULL;

	while (node) {
		if (after(TCP_SKB_CB(rb_to_skb(node))->seq, seq)) {
			first = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	return rb_to_skb(first);
}

/* The segment at @seq has been coalesced, which may have joined two runs. */
void __tcp_collapse_pack_ofo_at(struct sock *sk, u32 seq)
{
	struct tcp_sock *tp = tcp_sk(sk);

	if (before(seq, TCP_SKB_CB(tp->ooo_last_skb)->seq))
		__tcp_collapse_pack_ofo(sk, skb_rb_prev(tcp_ofo_first_after(tp, seq)));
}
