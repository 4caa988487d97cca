// SPDX-License-Identifier: GPL-2.0-only
/* Replacing a run of received skbs by fewer, fuller ones. */

#include <linux/log2.h>
#include <linux/skbuff.h>

#include "compat.h"
#include "pack.h"

/* Payload goes in whole pages, and a short rest in the skb's head. */
static u32 tcp_pack_headlen(u32 len)
{
	u32 rest = len % PAGE_SIZE;

	return rest <= SKB_WITH_OVERHEAD(PAGE_SIZE / 2) ? rest : 0;
}

/* The allocation that holds @headlen bytes, before it is rounded up. */
static u32 tcp_pack_head_size(u32 headlen)
{
	return SKB_DATA_ALIGN(headlen) +
	       SKB_DATA_ALIGN(sizeof(struct skb_shared_info));
}

/* How much of @len goes in the next skb. A head is a power of two, and so is a
 * page. Rather than leave 4 KiB of either empty, which takes larger pages, fill
 * a head of half the size and leave the rest to another skb.
 */
static u32 tcp_pack_next_len(u32 len)
{
	u32 rest, size;

	len = min_t(u32, len, TCP_PACK_LEN);
	rest = len % PAGE_SIZE;
	size = tcp_pack_head_size(rest);
	if (min_t(u32, roundup_pow_of_two(size), PAGE_SIZE) - rest < SZ_4K)
		return len;

	return len - rest + SKB_WITH_OVERHEAD(rounddown_pow_of_two(size));
}

/* About what packing @len bytes will take, to spare hopeless allocations. The
 * smallest head differs between kernels, and is within 1 KiB.
 */
static u32 tcp_pack_estimate(u32 len)
{
	u32 truesize = 0;

	while (len) {
		u32 part = tcp_pack_next_len(len);
		u32 headlen = tcp_pack_headlen(part);
		u32 head = max_t(u32, tcp_pack_head_size(headlen), SZ_1K);

		truesize += SKB_DATA_ALIGN(sizeof(struct sk_buff)) +
			    roundup_pow_of_two(head) + PAGE_ALIGN(part - headlen);
		len -= part;
	}
	return truesize;
}

/* An skb of @len bytes, yet to be filled. It needs only single pages. */
static struct sk_buff *tcp_pack_alloc(u32 len)
{
	const gfp_t gfp = GFP_ATOMIC | __GFP_NOWARN;
	u32 headlen = tcp_pack_headlen(len);
	struct sk_buff *skb;

	BUILD_BUG_ON(DIV_ROUND_UP(TCP_PACK_LEN, PAGE_SIZE) > MAX_SKB_FRAGS);

	skb = alloc_skb(headlen, gfp);
	if (!skb)
		return NULL;

	skb_put(skb, headlen);
	while (skb->len < len) {
		struct page *page = alloc_page(gfp);

		if (!page) {
			__kfree_skb(skb);
			return NULL;
		}
		skb_add_rx_frag(skb, skb_shinfo(skb)->nr_frags, page, 0,
				min_t(u32, len - skb->len, PAGE_SIZE), PAGE_SIZE);
	}
	return skb;
}

/* Put in @packed the skbs that will replace @run, if they take less memory. */
static bool tcp_pack_prepare(const struct tcp_run *run,
			     struct sk_buff_head *packed)
{
	u32 seq = run->start, truesize = 0;

	while (before(seq, run->end)) {
		struct sk_buff *skb;

		skb = tcp_pack_alloc(tcp_pack_next_len(run->end - seq));
		if (!skb)
			return false;

		memcpy(skb->cb, run->first->cb, sizeof(skb->cb));
		skb_copy_decrypted(skb, run->first);
		skb->tstamp = run->first->tstamp;
		*skb_hwtstamps(skb) = *skb_hwtstamps(run->first);
		TCP_SKB_CB(skb)->seq = seq;
		seq += skb->len;
		TCP_SKB_CB(skb)->end_seq = seq;
		truesize += skb->truesize;
		__skb_queue_tail(packed, skb);
	}
	return truesize < run->truesize;
}

static struct sk_buff *tcp_run_next(const struct tcp_run *run,
				    struct sk_buff *skb)
{
	if (skb == run->last)
		return NULL;

	return run->list ? skb->next : skb_rb_next(skb);
}

/* Copy @len bytes of the stream from @seq on. *@from is the skb of @run in
 * which to start looking for them, and is moved along.
 */
static bool tcp_pack_copy(const struct tcp_run *run, struct sk_buff **from,
			  u32 seq, u8 *to, u32 len)
{
	while (len) {
		struct sk_buff *skb = *from;
		u32 size;

		if (WARN_ON_ONCE(!skb || before(seq, TCP_SKB_CB(skb)->seq)))
			return false;

		if (!before(seq, TCP_SKB_CB(skb)->end_seq)) {
			*from = tcp_run_next(run, skb);
			continue;
		}

		size = min(len, TCP_SKB_CB(skb)->end_seq - seq);
		if (skb_copy_bits(skb, seq - TCP_SKB_CB(skb)->seq, to, size))
			return false;

		seq += size;
		to += size;
		len -= size;
	}
	return true;
}

static bool tcp_pack_fill(const struct tcp_run *run, struct sk_buff_head *packed)
{
	struct sk_buff *skb, *from = run->first;

	skb_queue_walk(packed, skb) {
		u32 seq = TCP_SKB_CB(skb)->seq;
		int i;

		if (!tcp_pack_copy(run, &from, seq, skb->data, skb_headlen(skb)))
			return false;
		seq += skb_headlen(skb);

		for (i = 0; i < skb_shinfo(skb)->nr_frags; i++) {
			const skb_frag_t *frag = &skb_shinfo(skb)->frags[i];

			if (!tcp_pack_copy(run, &from, seq, skb_frag_address(frag),
					   skb_frag_size(frag)))
				return false;
			seq += skb_frag_size(frag);
		}
	}
	return true;
}

static void tcp_ofo_insert(struct tcp_sock *tp, struct sk_buff *skb)
{
	struct rb_node **link = &tp->out_of_order_queue.rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		if (before(TCP_SKB_CB(skb)->seq, TCP_SKB_CB(rb_to_skb(parent))->seq))
			link = &parent->rb_left;
		else
			link = &parent->rb_right;
	}
	rb_link_node(&skb->rbnode, parent, link);
	rb_insert_color(&skb->rbnode, &tp->out_of_order_queue);
}

/* Nothing can fail here. Freeing comes first, so the charge never rises. */
static void tcp_pack_replace(struct sock *sk, const struct tcp_run *run,
			     struct sk_buff_head *packed)
{
	struct sk_buff *behind = run->list ? run->last->next : NULL;
	struct tcp_sock *tp = tcp_sk(sk);
	struct sk_buff *skb, *next;
	int count = 0;

	/* The other skbs of the run have the same MPTCP mapping, or none. */
	mptcp_skb_ext_move(skb_peek(packed), run->first);

	for (skb = run->first; skb; skb = next, count++) {
		next = tcp_run_next(run, skb);
		if (run->list)
			__skb_unlink(skb, run->list);
		else
			rb_erase(&skb->rbnode, &tp->out_of_order_queue);
		__kfree_skb(skb);
	}
	NET_ADD_STATS(sock_net(sk), run->counter, count);

	while ((skb = __skb_dequeue(packed)) != NULL) {
		sk_forced_mem_schedule(sk, skb->truesize);
		skb_set_owner_r(skb, sk);
		if (run->list)
			__skb_queue_before(run->list, behind, skb);
		else
			tcp_ofo_insert(tp, skb);
	}

	if (!run->list)
		tp->ooo_last_skb = skb_rb_last(&tp->out_of_order_queue);
}

/**
 * tcp_pack_run - make a run of skbs take less memory
 * @sk: the locked socket
 * @run: readable skbs with no SYN or FIN, which can be collapsed together
 *
 * Either the whole run is replaced, by skbs that take less memory, or nothing
 * changes. Other skbs of the queue stay where they are.
 *
 * Return: false if it was plain at once that there is nothing to gain.
 */
bool tcp_pack_run(struct sock *sk, const struct tcp_run *run)
{
	struct sk_buff_head packed;
	struct sk_buff *skb;

	/* A gain of under a sixteenth is not worth the copy. */
	if (!before(run->start, run->end) ||
	    tcp_pack_estimate(run->end - run->start) >
	    run->truesize - run->truesize / 16)
		return false;

	__skb_queue_head_init(&packed);
	if (tcp_pack_prepare(run, &packed) && tcp_pack_fill(run, &packed))
		tcp_pack_replace(sk, run, &packed);

	while ((skb = __skb_dequeue(&packed)) != NULL)
		__kfree_skb(skb);

	return true;
}
