// SPDX-License-Identifier: GPL-2.0-only
/* The receive window of a socket whose memory is won back a little at a time.
 *
 * A whole collapse and a large prune leave free space, and the window follows
 * from that. Bounded ones leave the buffer nearly full, so the window is lent
 * against what later slices and evictions will free.
 */

#include <linux/sizes.h>

#include "compat.h"
#include "slice.h"

/* A low-water mark, or an upper layer that waits for a whole record, can leave
 * the reader asleep with data unread. No record is longer than 64 KiB.
 */
static bool tcp_reader_can_go_on(const struct sock *sk)
{
	u32 needed = READ_ONCE(sk->sk_rcvlowat);

	if (inet_csk(sk)->icsk_ulp_ops && !sk_is_mptcp(sk))
		needed = max_t(u32, needed, SZ_64K);

	return tcp_unread(tcp_sk(sk)) >= needed;
}

/* A closed window reopens once a sixteenth of the buffer is free. If the buffer
 * is full of out-of-order data, the reader cannot free that. So keep the holes
 * in the window. Filling them takes little more memory: beyond the overdraft,
 * the highest segments give way.
 */
static u32 tcp_window_over_holes(const struct sock *sk, u32 unit)
{
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 seq, window;

	if (RB_EMPTY_ROOT(&tp->out_of_order_queue))
		return 0;

	/* Unless we have had a hand in it, wait until the reader is stuck. */
	if (tcp_reader_can_go_on(sk) && !tp->collapse.backlog && !tp->collapse.window_lent)
		return 0;

	seq = TCP_SKB_CB(tp->ooo_last_skb)->seq;
	if (!after(seq, tp->rcv_nxt))
		return 0;

	/* Rounding up moves the right edge. If that went on while the reader
	 * has enough to read, a peer could make the window creep for ever. A
	 * subflow cannot tell whether it has.
	 */
	window = min(seq - tp->rcv_nxt, tp->window_clamp);
	if (tcp_reader_can_go_on(sk) || sk_is_mptcp(sk))
		return round_down(window, unit);

	return round_up(window, unit);
}

/* The window that the unread payload would leave if it were packed. It lasts
 * until the reader has taken what a whole collapse would have packed.
 *
 * BBR takes a single round trip's data for the path's rate, once its older
 * samples expire. So no round trip may be left with a trickle: the last eighth
 * of the window does not close, and is offered a half at a time.
 */
static u32 tcp_window_over_backlog(const struct sock *sk, u32 unit)
{
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 packed = tcp_unread(tp) + tcp_unread(tp) / 32;
	u32 window;

	/* A subflow's window does not follow its own memory. */
	if (!tp->collapse.backlog || sk_is_mptcp(sk) ||
	    !before(tp->copied_seq, tp->collapse.backlog_end) ||
	    packed >= sk->sk_rcvbuf)
		return 0;

	window = tcp_win_from_space(sk, sk->sk_rcvbuf - packed);
	window -= min_t(u32, window / 2, tcp_full_space(sk) / 16);
	window = round_down(window, unit);
	if (window < inet_csk(sk)->icsk_ack.rcv_mss)
		return 0;

	return min(window, round_up(min(tp->rcv_ssthresh, tp->window_clamp), unit));
}

u32 __tcp_collapse_window(const struct sock *sk, u32 window)
{
	const struct tcp_sock *tp = tcp_sk(sk);
	u32 unit = 1U << tp->rx_opt.rcv_wscale;

	/* Sockmap takes data off the queue but leaves it charged. No slice can
	 * reach it there, and an empty queue never refuses a segment.
	 */
	if (tcp_unread(tp) && skb_queue_empty(&sk->sk_receive_queue) &&
	    tcp_rmem(sk) - sk->sk_rcvbuf > sk->sk_rcvbuf / 4)
		return window;

	if (!window)
		window = tcp_window_over_holes(sk, unit);

	return max(window, tcp_window_over_backlog(sk, unit));
}

u32 __tcp_collapse_offer_window(struct sock *sk, u32 window)
{
	struct tcp_sock *tp = tcp_sk(sk);
	u32 promised = tcp_window_may_shrink(sk) ? 0 : tcp_receive_window(tp);
	u32 unit = 1U << tp->rx_opt.rcv_wscale;
	u32 offer = tcp_collapse_window(sk, window);

	/* Before the sequence numbers wrap and bring it back. */
	if (!before(tp->copied_seq, tp->collapse.backlog_end))
		tp->collapse.backlog = false;

	/* What was promised already is still whoever's promise it was. */
	if (offer > max(window, round_up(promised, unit)))
		tp->collapse.window_lent = true;
	else if (window >= promised)
		tp->collapse.window_lent = false;

	return offer;
}
