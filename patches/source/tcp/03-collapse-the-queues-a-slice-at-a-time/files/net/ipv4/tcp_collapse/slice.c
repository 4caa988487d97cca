// SPDX-License-Identifier: GPL-2.0-only
/* Collapsing a bounded part of a socket's queues, and going on from there. */

#include "compat.h"
#include "pack.h"
#include "slice.h"

#define CREATE_TRACE_POINTS
#include <trace/events/tcp_collapse.h>

/* Work is counted in bytes. Looking at an skb costs TCP_SLICE_VISIT. Copying it
 * adds its truesize, and TCP_SLICE_FRAG for each fragment, however short.
 */
#define TCP_SLICE_VISIT		256
#define TCP_SLICE_FRAG		128

struct tcp_slice {
	int left;	/* of the budget; the last skb can overdraw it */
	int walked;	/* spent on skbs that were not worth copying */
	int packed;	/* the truesize of those that were */
};

/* A NULL @list means the out-of-order queue. The head of the receive queue is
 * left alone, as a reader may be partway through it.
 */
static struct sk_buff *tcp_slice_prev(struct sk_buff *skb,
				      struct sk_buff_head *list)
{
	if (list)
		return skb_queue_is_first(list, skb->prev) ? NULL : skb->prev;

	return skb_rb_prev(skb);
}

/* Where the bytes begin that @skb adds to those of @prev, which may be NULL. */
static u32 tcp_skb_new_seq(const struct sk_buff *prev, const struct sk_buff *skb)
{
	if (prev && after(TCP_SKB_CB(prev)->end_seq, TCP_SKB_CB(skb)->seq))
		return TCP_SKB_CB(prev)->end_seq;

	return TCP_SKB_CB(skb)->seq;
}

/* Can @skb be packed, and is its overhead over an eighth of what it adds? */
static bool tcp_skb_is_loose(struct sk_buff *skb, struct sk_buff_head *list)
{
	const struct sk_buff *prev = list ? skb->prev : skb_rb_prev(skb);
	int len = TCP_SKB_CB(skb)->end_seq - tcp_skb_new_seq(prev, skb);

	if (TCP_SKB_CB(skb)->tcp_flags & (TCPHDR_SYN | TCPHDR_FIN) ||
	    !skb_frags_readable(skb))
		return false;

	return (int)skb->truesize > len + len / 8;
}

static bool tcp_run_can_take(const struct tcp_run *run, struct sk_buff *prev)
{
	int overlap = TCP_SKB_CB(prev)->end_seq - TCP_SKB_CB(run->first)->seq;
	u32 len = run->end - TCP_SKB_CB(prev)->seq;

	/* Short runs need little spare memory. Large skbs that overlap gain
	 * only if they are joined.
	 */
	return overlap >= 0 && len <= (overlap ? 4 : 1) * TCP_PACK_LEN &&
	       tcp_skb_can_collapse_rx(prev, run->first) &&
	       tcp_skb_is_loose(prev, run->list);
}

/* Pack the run of loose skbs that ends with @skb and lies behind @stop, as far
 * as the budget goes. Return the skb before it.
 */
static struct sk_buff *tcp_slice_run(struct sock *sk, struct sk_buff_head *list,
				     struct sk_buff *skb, struct sk_buff *stop,
				     struct tcp_slice *slice)
{
	bool loose = tcp_skb_is_loose(skb, list);
	struct tcp_run run = {
		.list		= list,
		.last		= skb,
		.end		= TCP_SKB_CB(skb)->end_seq,
		.counter	= LINUX_MIB_TCPRCVCOLLAPSED,
	};
	int cost = 0, visits = 0;

	do {
		run.first = skb;
		run.truesize += skb->truesize;
		if (after(TCP_SKB_CB(skb)->end_seq, run.end))
			run.end = TCP_SKB_CB(skb)->end_seq;
		visits += TCP_SLICE_VISIT;
		cost += TCP_SLICE_VISIT + skb->truesize +
			skb_shinfo(skb)->nr_frags * TCP_SLICE_FRAG;
		skb = tcp_slice_prev(skb, list);
	} while (loose && skb && skb != stop && cost < slice->left &&
		 tcp_run_can_take(&run, skb));

	/* End positions must go on rising along the receive queue. */
	run.start = tcp_skb_new_seq(list ? run.first->prev : NULL, run.first);

	if (loose && tcp_pack_run(sk, &run)) {
		slice->left -= cost;
		slice->packed += run.truesize;
	} else {
		slice->left -= visits;
		slice->walked += visits;
	}
	return skb;
}

/* Walk a queue from @skb back to @stop. Give up after spending a quarter of
 * what is left on skbs that yield nothing, so that later passes get their turn.
 * Return the first skb not looked at.
 */
static struct sk_buff *tcp_slice_pass(struct sock *sk, struct sk_buff_head *list,
				      struct sk_buff *skb, struct sk_buff *stop,
				      struct tcp_slice *slice)
{
	int max_walked = slice->walked + slice->left / 4;

	while (skb && skb != stop && slice->left > 0 && slice->walked < max_walked)
		skb = tcp_slice_run(sk, list, skb, stop, slice);

	return skb;
}

/* Go on from @cursor, if there is one, and then look at the newest skbs.
 * Return where to go on next time.
 */
static struct sk_buff *tcp_slice_queue(struct sock *sk, struct sk_buff_head *list,
				       struct sk_buff *cursor,
				       struct tcp_slice *slice)
{
	struct sk_buff *skb;

	cursor = tcp_slice_pass(sk, list, cursor, NULL, slice);
	if (slice->left <= 0)
		return cursor;

	skb = list ? skb_peek_tail(list) :
		     skb_rb_last(&tcp_sk(sk)->out_of_order_queue);
	skb = tcp_slice_pass(sk, list, skb, cursor, slice);

	/* If both passes ran dry, the older one may yet get past its dense
	 * stretch. Otherwise stay where there is more to be had.
	 */
	return cursor && slice->left > 0 ? cursor : skb;
}

/* Where an skb of the receive queue ends in the stream. Does not wrap. */
static u64 tcp_skb_end_pos(const struct tcp_sock *tp, const struct sk_buff *skb)
{
	return tp->bytes_received - (tp->rcv_nxt - TCP_SKB_CB(skb)->end_seq);
}

/* Return the skb at which the last slice stopped, if it is still queued
 * behind the head.
 *
 * Readers do not maintain the cursor. They take skbs from the head only, and
 * end positions rise strictly along the queue, so the skb is there for as long
 * as the head ends before it. copied_seq cannot tell: it wraps, and sockmap
 * dequeues without moving it. Whatever else frees queued skbs on a socket that
 * can receive again must clear the cursor.
 *
 * The exception is a head that copied_seq has passed, as sockmap can leave it:
 * tcp_recvmsg() warns, skips that skb, and frees the ones behind it.
 */
static struct sk_buff *tcp_slice_cursor(const struct sock *sk)
{
	const struct sk_buff *head = skb_peek(&sk->sk_receive_queue);
	const struct tcp_sock *tp = tcp_sk(sk);

	if (tcp_skb_end_pos(tp, head) >= tp->collapse.cursor_pos ||
	    tp->copied_seq - TCP_SKB_CB(head)->seq >= head->len)
		return NULL;

	return tp->collapse.cursor;
}

static void tcp_slice_receive_queue(struct sock *sk, struct tcp_slice *slice)
{
	struct tcp_sock *tp = tcp_sk(sk);

	if (skb_queue_len(&sk->sk_receive_queue) < 2)
		return;

	tp->collapse.cursor = tcp_slice_queue(sk, &sk->sk_receive_queue,
					      tcp_slice_cursor(sk), slice);
	if (tp->collapse.cursor)
		tp->collapse.cursor_pos = tcp_skb_end_pos(tp, tp->collapse.cursor);
}

/* This cursor is only a hint: any skb that it leads to will do. */
static void tcp_slice_ofo_queue(struct sock *sk, struct tcp_slice *slice)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct rb_node *node = tp->out_of_order_queue.rb_node;
	struct sk_buff *cursor = NULL;

	if (!node || slice->left <= 0)
		return;

	while (node) {
		if (after(TCP_SKB_CB(rb_to_skb(node))->seq, tp->collapse.ofo_seq)) {
			node = node->rb_left;
		} else {
			cursor = rb_to_skb(node);
			node = node->rb_right;
		}
	}

	cursor = tcp_slice_queue(sk, NULL, cursor, slice);
	tp->collapse.ofo_seq = cursor ? TCP_SKB_CB(cursor)->seq : tp->rcv_nxt;
}

/**
 * tcp_collapse_slice - collapse a bounded part of the queues, if it is paid for
 * @sk: the locked socket, which is over its buffer
 * @in_skb: the segment that needs room
 * @limit: tcp_collapse_max_bytes
 *
 * Readers that drop the lock expect skbs to be replaced only where
 * tcp_collapse() would do it: while room is made for a received segment.
 *
 * Return: true if what it packed had more overhead than the window allows for.
 */
bool tcp_collapse_slice(struct sock *sk, const struct sk_buff *in_skb, int limit)
{
	struct tcp_collapse_state *state = &tcp_sk(sk)->collapse;
	int budget = tcp_slice_budget(limit);
	struct tcp_slice slice = { .left = budget };
	int rmem = tcp_rmem(sk);
	int cost, freed;
	u32 price;

	if (state->credit < min(budget, sk->sk_rcvbuf >> 3))
		return false;

	tcp_slice_receive_queue(sk, &slice);
	tcp_slice_ofo_queue(sk, &slice);
	sk_mem_reclaim(sk);

	/* Copying is charged at an eighth. Walking frees nothing, and is
	 * charged in full.
	 */
	cost = budget - slice.left;
	price = ((cost - slice.walked) >> 3) + slice.walked;
	state->credit -= min(price, state->credit);

	/* Sockmap's reader can uncharge memory meanwhile, so this is not exact. */
	freed = rmem - tcp_rmem(sk);
	state->sliced_at = tcp_jiffies32;
	state->sliced_rmem = rmem;
	state->poor_slice = freed <= slice.walked;

	NET_INC_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSESLICE);
	if (freed > 0)
		NET_ADD_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSESLICEFREED, freed);
	if (!tcp_made_room(sk, in_skb, rmem))
		NET_INC_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSESLICESHORT);
	trace_tcp_collapse_slice(sk, in_skb, limit, rmem, cost, freed);

	return freed > slice.packed - tcp_win_from_space(sk, slice.packed);
}
