// SPDX-License-Identifier: GPL-2.0-only
/* Making room for a segment in a socket above tcp_collapse_max_bytes.
 *
 * Each step is bounded, and is taken only if those before it were not enough:
 * collapse a slice, borrow, evict a batch of out-of-order data, refuse. The
 * exception is where borrowing would strain tcp_mem or a cgroup.
 */

#include <linux/memcontrol.h>

#include "compat.h"
#include "slice.h"

/* Slices are paid for with queued memory, so a peer cannot buy one with each
 * tiny packet. To keep the fast path out of it, count only what shows at the
 * next overflow: the socket has queued at least its growth, and at least the
 * payload that it has received.
 */
static void tcp_earn_credit(struct sock *sk)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct tcp_collapse_state *state = &tp->collapse;
	u32 received = (u32)tp->bytes_received - state->seen_bytes;
	s64 growth = (s64)tcp_rmem(sk) - state->seen_rmem;

	state->credit = min_t(s64, state->credit + max_t(s64, growth, received),
			      tcp_rmem(sk));
}

static bool tcp_in_order(const struct tcp_sock *tp, const struct sk_buff *skb)
{
	return !after(TCP_SKB_CB(skb)->seq, tp->rcv_nxt);
}

/* If the payload alone overflows the buffer, no collapse could make room. */
static bool tcp_could_fit(const struct sock *sk)
{
	return tcp_unread(tcp_sk(sk)) <= sk->sk_rcvbuf;
}

static bool tcp_is_near(unsigned long used, unsigned long limit)
{
	return used > limit - limit / 16;
}

/* A softirq's charge takes a cgroup over its limit, and its tasks pay later. Cache
 * that it is about to drop anyway counts only where that charge would be refused.
 */
static bool tcp_cgroup_is_tight(const struct sock *sk)
{
#ifdef CONFIG_MEMCG
	struct mem_cgroup *memcg;

	for (memcg = sk->sk_memcg; memcg; memcg = parent_mem_cgroup(memcg)) {
		unsigned long used = page_counter_read(&memcg->memory);
		unsigned long cache = min(used, memcg_page_state(memcg, NR_INACTIVE_FILE));

		if (tcp_is_near(used - cache, READ_ONCE(memcg->memory.high)) ||
		    tcp_is_near(tcp_cgroup_can_overcharge() ? used - cache : used,
				READ_ONCE(memcg->memory.max)))
			return true;
	}
#endif
	return false;
}

static bool tcp_memory_is_tight(const struct sock *sk)
{
	return tcp_under_memory_pressure(sk) || tcp_cgroup_is_tight(sk) ||
	       tcp_is_near(max(sk_memory_allocated(sk), 0L), READ_ONCE(sysctl_tcp_mem[1]));
}

/* Slices can miss room that a whole collapse would have found. Until they get
 * there, up to half the buffer is lent. Where memory is tight, that is only for
 * data that a lent window has asked for.
 */
static bool tcp_can_borrow(struct sock *sk, const struct sk_buff *in_skb)
{
	const struct tcp_sock *tp = tcp_sk(sk);

	if (!tcp_could_fit(sk) || tp->collapse.debt >= sk->sk_rcvbuf / 2)
		return false;

	/* sk_rmem_alloc must stay an int. */
	if (tcp_rmem(sk) >= INT_MAX - SZ_16M)
		return false;

	if (!(tp->collapse.window_lent && tcp_in_order(tp, in_skb)) &&
	    tcp_memory_is_tight(sk))
		return false;

	return tcp_rmem_schedule(sk, in_skb, in_skb->truesize);
}

/* A NAPI poll brings dozens of segments, and each could ask for a slice. So
 * what a slice frees pays for those that follow in the same jiffy.
 */
static bool tcp_prepaid(const struct sock *sk, const struct sk_buff *in_skb)
{
	const struct tcp_collapse_state *state = &tcp_sk(sk)->collapse;

	return state->sliced_at == tcp_jiffies32 &&
	       (u64)tcp_rmem(sk) + in_skb->truesize <= state->sliced_rmem;
}

/* After a poor slice, search on in the same jiffy only if nothing else would
 * save a segment that the reader can use.
 */
static bool tcp_slice_is_due(struct sock *sk, const struct sk_buff *in_skb)
{
	const struct tcp_sock *tp = tcp_sk(sk);

	if (tp->collapse.sliced_at != tcp_jiffies32 || !tp->collapse.poor_slice)
		return true;

	return tcp_in_order(tp, in_skb) && tcp_could_fit(sk) &&
	       RB_EMPTY_ROOT(&tp->out_of_order_queue) &&
	       !tcp_can_borrow(sk, in_skb);
}

/* Drop one batch of the highest out-of-order data, but none that lies before
 * @in_skb. The batch does not depend on the buffer, and pays for @in_skb.
 */
static void tcp_evict_batch(struct sock *sk, const struct sk_buff *in_skb,
			    int limit)
{
	int goal = max_t(int, tcp_slice_budget(limit) / 4, in_skb->truesize);
	struct tcp_sock *tp = tcp_sk(sk);
	int evicted = 0;

	while (evicted < goal && !RB_EMPTY_ROOT(&tp->out_of_order_queue)) {
		struct sk_buff *skb = tp->ooo_last_skb;

		if (after(TCP_SKB_CB(in_skb)->seq, TCP_SKB_CB(skb)->seq))
			break;

		tp->ooo_last_skb = skb_rb_prev(skb);
		rb_erase(&skb->rbnode, &tp->out_of_order_queue);
		evicted += skb->truesize;
		tcp_drop_pruned(sk, skb);
	}
	if (!evicted)
		return;

	sk_mem_reclaim(sk);
	NET_INC_STATS(sock_net(sk), LINUX_MIB_OFOPRUNED);
	NET_ADD_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSESLICEEVICTED, evicted);
	if (tp->rx_opt.sack_ok)
		tcp_sack_reset(&tp->rx_opt);
}

/* The socket is over its buffer. May it take @in_skb all the same? */
static bool tcp_handle_overflow(struct sock *sk, const struct sk_buff *in_skb,
				int limit)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct tcp_collapse_state *state = &tp->collapse;
	bool room, bloated = false;
	int rmem = tcp_rmem(sk);
	s64 debt;

	/* The reader, or a larger buffer, may have paid some of it. */
	state->debt = min_t(u32, state->debt, rmem - sk->sk_rcvbuf);
	tcp_earn_credit(sk);

	room = tcp_prepaid(sk, in_skb);
	if (!room && tcp_slice_is_due(sk, in_skb)) {
		bloated = tcp_collapse_slice(sk, in_skb, limit);
		room = tcp_made_room(sk, in_skb, rmem);
	}
	if (!room && tcp_can_borrow(sk, in_skb)) {
		NET_INC_STATS(sock_net(sk), LINUX_MIB_TCPCOLLAPSEOVERDRAFT);
		room = true;
	}
	/* A stall is better than refusing what the stock kernel takes. Like its
	 * collapse, this one must be paid for with an eighth of the buffer.
	 */
	if (!room && tcp_could_fit(sk) && state->credit >= sk->sk_rcvbuf >> 3 &&
	    tcp_memory_is_tight(sk)) {
		bloated |= tcp_collapse_slice(sk, in_skb, INT_MAX);
		state->credit = 0;
		room = tcp_made_room(sk, in_skb, rmem);
	}
	if (!room) {
		tcp_evict_batch(sk, in_skb, limit);
		room = tcp_made_room(sk, in_skb, rmem);
	}

	/* An overflow in a lent window is our own doing, unless the data is
	 * bloated. If it led to more lending, all that a slow reader ever gets
	 * would be copied. Device memory cannot be packed at all.
	 */
	if ((!state->window_lent || bloated) && skb_frags_readable(in_skb)) {
		state->backlog = true;
		state->backlog_end = RB_EMPTY_ROOT(&tp->out_of_order_queue) ?
			tp->rcv_nxt : TCP_SKB_CB(tp->ooo_last_skb)->end_seq;
	}

	debt = (s64)state->debt + tcp_rmem(sk) - rmem + (room ? in_skb->truesize : 0);
	state->debt = max_t(s64, debt, 0);
	state->seen_rmem = tcp_rmem(sk);
	state->seen_bytes = tp->bytes_received;

	return room;
}

/* Charge @size to tcp_mem and the cgroup. The socket held @rmem before. */
static bool tcp_charge(struct sock *sk, const struct sk_buff *in_skb, int size,
		       int rmem, int limit)
{
	if (tcp_rmem_schedule(sk, in_skb, size))
		return true;

	if (rmem - tcp_rmem(sk) < size)
		tcp_evict_batch(sk, in_skb, limit);
	if (rmem - tcp_rmem(sk) < size)
		return tcp_rmem_schedule(sk, in_skb, size);

	/* It gave back more than it takes. A batch seldom ends the shortage, as
	 * dropping the whole queue might, and each refusal costs a timeout.
	 */
	sk_forced_mem_schedule(sk, size);
	return true;
}

/**
 * tcp_collapse_make_room - tcp_try_rmem_schedule(), in bounded time
 * @sk: the locked socket, which holds more than tcp_collapse_max_bytes
 * @in_skb: the segment that did not fit
 * @size: the memory to reserve for it
 * @clamp_window: tcp_clamp_window(), which may grow the buffer instead
 *
 * Return: 0 if the segment may be queued, or -1.
 */
int tcp_collapse_make_room(struct sock *sk, const struct sk_buff *in_skb,
			   unsigned int size,
			   void (*clamp_window)(struct sock *sk))
{
	int limit = tcp_collapse_limit(sk);
	struct tcp_sock *tp = tcp_sk(sk);
	u32 ssthresh = tp->rcv_ssthresh;
	int rmem = tcp_rmem(sk);

	NET_INC_STATS(sock_net(sk), LINUX_MIB_PRUNECALLED);

	if (rmem >= sk->sk_rcvbuf)
		clamp_window(sk);
	else if (tcp_under_memory_pressure(sk))
		tcp_adjust_rcv_ssthresh(sk);

	if (tcp_rmem(sk) > sk->sk_rcvbuf) {
		if (!tcp_handle_overflow(sk, in_skb, limit)) {
			NET_INC_STATS(sock_net(sk), LINUX_MIB_RCVPRUNED);
			tp->pred_flags = 0;
			return -1;
		}

		/* After a whole collapse, the rest of the flight grows
		 * rcv_ssthresh back, to about half the window. Slices leave no
		 * free space for it to grow into.
		 */
		if (!tcp_under_memory_pressure(sk))
			tp->rcv_ssthresh = max(tp->rcv_ssthresh,
					       min(ssthresh, tp->window_clamp / 2));
	}

	return tcp_charge(sk, in_skb, size, rmem, limit) ? 0 : -1;
}
