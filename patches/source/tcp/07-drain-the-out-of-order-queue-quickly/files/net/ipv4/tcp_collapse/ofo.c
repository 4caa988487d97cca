// SPDX-License-Identifier: GPL-2.0-only
/* The out-of-order queue of a socket above tcp_collapse_max_bytes.
 *
 * When a hole fills, all that follows it must be acknowledged at once, or the
 * sender takes it for reneging. That work cannot be put off, so keep the skbs
 * few, and do little for each.
 */

#include "compat.h"
#include "pack.h"
#include "purge.h"
#include "slice.h"
#include "walk.h"

/* A network card's full frames coalesce into skbs that are longer than this. */
#define TCP_OFO_SHORT		SZ_16K

/* So many short skbs in a row are packed, or fewer with twice that payload. */
#define TCP_OFO_RUN		16

/* Fewer skbs than this are left to the loops in tcp_input.c. */
#define TCP_OFO_MANY		64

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

	for (count = 1; count < TCP_OFO_RUN && run.end - run.start < 2 * TCP_OFO_SHORT; count++) {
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

static bool tcp_skb_ends_by(const struct sk_buff *skb, u32 end_seq)
{
	return skb && !after(TCP_SKB_CB(skb)->end_seq, end_seq);
}

/* A segment from @seq to @end_seq is certain to be queued. If it covers many
 * skbs, take them out. The first stays, for the caller to report in a D-SACK.
 */
void __tcp_collapse_purge_covered(struct sock *sk, u32 seq, u32 end_seq)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct sk_buff_head covered;
	struct sk_buff *first, *skb;
	struct tcp_walk walk;
	u32 truesize = 0;
	int count;

	if (RB_EMPTY_ROOT(&tp->out_of_order_queue) ||
	    !before(seq, TCP_SKB_CB(tp->ooo_last_skb)->seq))
		return;

	first = tcp_ofo_first_after(tp, seq);
	for (skb = first, count = 0; count < TCP_OFO_MANY; skb = skb_rb_next(skb), count++)
		if (!tcp_skb_ends_by(skb, end_seq))
			return;

	__skb_queue_head_init(&covered);
	walk = tcp_walk_open_after(&tp->out_of_order_queue, TCP_SKB_CB(first)->seq);
	while (tcp_skb_ends_by(skb = tcp_walk_peek(&walk), end_seq)) {
		tcp_walk_take(&walk);
		truesize += skb->truesize;
		__skb_queue_tail(&covered, skb);
	}
	tcp_walk_close(walk, &tp->out_of_order_queue);
	tp->ooo_last_skb = skb_rb_last(&tp->out_of_order_queue);

	tcp_purge_covered(sk, &covered, truesize);
}

static bool tcp_ofo_many_in_order(const struct tcp_sock *tp)
{
	struct sk_buff *skb = skb_rb_first(&tp->out_of_order_queue);
	u32 nxt = tp->rcv_nxt;
	int count;

	for (count = 0; count < TCP_OFO_MANY; count++, skb = skb_rb_next(skb)) {
		if (!skb || after(TCP_SKB_CB(skb)->seq, nxt))
			return false;
		if (after(TCP_SKB_CB(skb)->end_seq, nxt))
			nxt = TCP_SKB_CB(skb)->end_seq;
	}
	return true;
}

/**
 * __tcp_collapse_drain_ofo - tcp_ofo_queue(), with no rebalancing or coalescing
 * @sk: the locked socket, whose rcv_nxt has just advanced
 * @dsack: tcp_dsack_extend()
 * @advance: tcp_rcv_nxt_update()
 *
 * An skb with a FIN is left to the caller.
 */
void __tcp_collapse_drain_ofo(struct sock *sk,
			      void (*dsack)(struct sock *sk, u32 seq, u32 end_seq),
			      void (*advance)(struct tcp_sock *tp, u32 seq))
{
	struct tcp_sock *tp = tcp_sk(sk);
	u32 nxt = tp->rcv_nxt, truesize = 0;
	struct sk_buff_head covered;
	struct tcp_walk walk;
	struct sk_buff *skb;
	int count;

	if (!tcp_ofo_many_in_order(tp))
		return;

	skb = skb_rb_first(&tp->out_of_order_queue);
	for (count = 0; count < TCP_OFO_MANY && before(TCP_SKB_CB(skb)->seq, nxt); count++) {
		dsack(sk, TCP_SKB_CB(skb)->seq,
		      tcp_skb_ends_by(skb, nxt) ? TCP_SKB_CB(skb)->end_seq : nxt);
		skb = skb_rb_next(skb);
	}

	__skb_queue_head_init(&covered);
	walk = tcp_walk_open(&tp->out_of_order_queue);
	while ((skb = tcp_walk_peek(&walk)) && !after(TCP_SKB_CB(skb)->seq, nxt)) {
		if (unlikely(tcp_skb_ends_by(skb, nxt))) {
			tcp_walk_take(&walk);
			truesize += skb->truesize;
			__skb_queue_tail(&covered, skb);
		} else if (likely(!(TCP_SKB_CB(skb)->tcp_flags & TCPHDR_FIN))) {
			tcp_walk_take(&walk);
			nxt = TCP_SKB_CB(skb)->end_seq;
			__skb_queue_tail(&sk->sk_receive_queue, skb);
		} else {
			break;
		}
	}
	tcp_walk_close(walk, &tp->out_of_order_queue);
	advance(tp, nxt);
	NET_INC_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSEOFODRAIN);

	if (skb_queue_len(&covered) < TCP_OFO_MANY)
		__skb_queue_purge(&covered);
	else
		tcp_purge_covered(sk, &covered, truesize);
}
