// SPDX-License-Identifier: GPL-2.0-only
/* Detaching many skbs at once, and leaving it to a worker to free them.
 *
 * The worker holds the socket, and the skbs stay charged to it until they are
 * freed. If they cannot be deferred, the caller frees them as it always has.
 */

#include <linux/slab.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "slice.h"
#include "walk.h"

/* Enough to keep up with several peers, and few enough for a mass exit. */
#define TCP_PURGE_WORKERS	8

/**
 * struct tcp_purge - skbs that only the worker can reach
 * @work: frees them
 * @sk: the socket that they are charged to
 * @list: some of them
 * @tree: the others
 * @received: they count in sk_rmem_alloc. If not, they have left sk_wmem_queued.
 * @size: what they count for in tcp_purge_pending, at least their truesize
 * @owed: the charge of those that are freed already
 */
struct tcp_purge {
	struct delayed_work	work;
	struct sock		*sk;
	struct sk_buff_head	list;
	struct tcp_walk		tree;
	bool			received;
	u32			size;
	int			owed;
};

static struct workqueue_struct *tcp_purge_wq __ro_after_init;
static atomic_long_t tcp_purge_pending;

static struct sk_buff *tcp_purge_next(struct tcp_purge *purge)
{
	struct sk_buff *skb = tcp_walk_peek(&purge->tree);

	if (!skb)
		return __skb_dequeue(&purge->list);

	tcp_walk_take(&purge->tree);
	return skb;
}

/* Without the socket's lock, so the charge has to wait. */
static void tcp_purge_skb(struct tcp_purge *purge, struct sk_buff *skb)
{
	if (!purge->received) {
		tcp_skb_tsorted_anchor_cleanup(skb);
		purge->owed += tcp_wmem_charge(skb);
	} else if (skb->destructor == sock_rfree) {
		skb->destructor = NULL;
		skb->sk = NULL;
		purge->owed += skb->truesize;
	}
	__kfree_skb(skb);
}

/* Never wait for the socket's owner, who can sleep for as long as it likes. */
static bool tcp_purge_uncharge(struct tcp_purge *purge, bool last)
{
	struct sock *sk = purge->sk;
	bool done;

	local_bh_disable();
	bh_lock_sock(sk);
	done = !sock_owned_by_user(sk);
	if (done) {
		if (purge->received)
			atomic_sub(purge->owed, &sk->sk_rmem_alloc);
		sk_mem_uncharge(sk, purge->owed);
		sk_mem_reclaim(sk);
		purge->owed = 0;

		/* That memory may have held the window closed. */
		if (last && purge->received && (1 << sk->sk_state) &
		    (TCPF_ESTABLISHED | TCPF_FIN_WAIT1 | TCPF_FIN_WAIT2))
			tcp_send_ack(sk);
	} else if (!purge->received && purge->owed >= TCP_MEM_UNIT) {
		/* A writer that refills the buffer needs this memory now. Not so
		 * for received skbs: accept() charges the cgroup from sk_rmem_alloc.
		 */
		__sk_mem_reduce_allocated(sk, purge->owed / TCP_MEM_UNIT);
		purge->owed %= TCP_MEM_UNIT;
	}
	bh_unlock_sock(sk);
	local_bh_enable();

	return done;
}

static void tcp_purge_work(struct work_struct *work)
{
	struct tcp_purge *purge = container_of(to_delayed_work(work),
					       struct tcp_purge, work);
	struct sk_buff *skb;

	while ((skb = tcp_purge_next(purge)) != NULL) {
		tcp_purge_skb(purge, skb);
		if (purge->owed >= SZ_1M)
			tcp_purge_uncharge(purge, false);
		cond_resched();
	}

	if (!tcp_purge_uncharge(purge, true)) {
		queue_delayed_work(tcp_purge_wq, &purge->work, 1);
		return;
	}

	atomic_long_sub(purge->size, &tcp_purge_pending);
	NET_ADD_STATS(sock_net(purge->sk), LINUX_MIB_TCPCOLLAPSEPURGEDONE, purge->size);
	sock_put(purge->sk);
	kfree(purge);
}

static bool tcp_purge_allowed(const struct sock *sk)
{
	/* Holding a kernel socket need not hold its namespace. */
	if (!sk->sk_net_refcnt && !net_eq(sock_net(sk), &init_net))
		return false;

	/* Beyond this, whoever makes the garbage pays for it at once. A close
	 * may just have counted this socket's receive memory, and its other
	 * queues must be able to follow.
	 */
	if ((atomic_long_read(&tcp_purge_pending) - tcp_rmem(sk)) / (long)PAGE_SIZE >=
	    READ_ONCE(sysctl_tcp_mem[2]) / 4)
		return false;

	return tcp_purge_wq && tcp_charge_may_outlive_close();
}

/* NULL if the caller must free the skbs itself. */
static struct tcp_purge *tcp_purge_alloc(struct sock *sk, bool received, int counter)
{
	struct tcp_purge *purge = NULL;

	if (tcp_purge_allowed(sk))
		purge = kzalloc(sizeof(*purge), GFP_ATOMIC | __GFP_NOWARN);

	NET_INC_STATS(sock_net(sk), purge ? counter : LINUX_MIB_TCPCOLLAPSEPURGEDENIED);
	if (!purge)
		return NULL;

	INIT_DELAYED_WORK(&purge->work, tcp_purge_work);
	__skb_queue_head_init(&purge->list);
	purge->sk = sk;
	purge->received = received;
	return purge;
}

static void tcp_purge_start(struct tcp_purge *purge)
{
	atomic_long_add(purge->size, &tcp_purge_pending);
	NET_ADD_STATS(sock_net(purge->sk), LINUX_MIB_TCPCOLLAPSEPURGEQUEUED, purge->size);
	sock_hold(purge->sk);
	queue_delayed_work(tcp_purge_wq, &purge->work, 0);
}

/* Less memory than this is freed at once. */
static u32 tcp_purge_threshold(const struct sock *sk)
{
	int limit = tcp_collapse_limit(sk);

	return limit ? max(limit, TCP_PURGE_MIN) : U32_MAX;
}

/* Is the receive queue large, or with a NULL @list the out-of-order queue?
 * sk_rmem_alloc counts both, and what is deferred already.
 */
static bool tcp_queue_is_large(struct sock *sk, struct sk_buff_head *list)
{
	s64 left = tcp_purge_threshold(sk);
	struct sk_buff *skb;

	if (tcp_rmem(sk) <= left)
		return false;

	skb = list ? skb_peek(list) : skb_rb_first(&tcp_sk(sk)->out_of_order_queue);
	while (skb && left >= 0) {
		left -= skb->truesize;
		skb = list ? skb_peek_next(skb, list) : skb_rb_next(skb);
	}
	return left < 0;
}

void __tcp_collapse_purge_receive_queue(struct sock *sk, bool may_sleep)
{
	struct sk_buff_head *queue = &sk->sk_receive_queue;
	struct tcp_purge *purge;

	if (skb_queue_len(queue) <= 2 || !tcp_queue_is_large(sk, queue))
		return;

	tcp_collapse_forget_cursor(sk);

	/* The last two stay. One may be a FIN, and from the other
	 * __tcp_close() learns that data was unread.
	 */
	purge = tcp_purge_alloc(sk, true, LINUX_MIB_TCPCOLLAPSEPURGERECEIVE);
	if (purge) {
		skb_queue_splice_init(queue, &purge->list);
		while (skb_queue_len(queue) < 2)
			__skb_queue_head(queue, __skb_dequeue_tail(&purge->list));
		purge->size = tcp_rmem(sk);
		tcp_purge_start(purge);
		return;
	}

	while (may_sleep && skb_queue_len(queue) > 2) {
		__kfree_skb(__skb_dequeue(queue));
		cond_resched();
	}
}

void __tcp_collapse_purge_ofo_queue(struct sock *sk)
{
	struct tcp_purge *purge;

	if (!tcp_queue_is_large(sk, NULL))
		return;

	purge = tcp_purge_alloc(sk, true, LINUX_MIB_TCPCOLLAPSEPURGEOFO);
	if (!purge)
		return;

	purge->tree = tcp_walk_open(&tcp_sk(sk)->out_of_order_queue);
	purge->size = tcp_rmem(sk);
	tcp_purge_start(purge);
}

void __tcp_collapse_purge_write_queues(struct sock *sk)
{
	struct tcp_purge *purge;

	if (sk->sk_wmem_queued <= tcp_purge_threshold(sk))
		return;

	purge = tcp_purge_alloc(sk, false, LINUX_MIB_TCPCOLLAPSEPURGESEND);
	if (!purge)
		return;

	skb_queue_splice_init(&sk->sk_write_queue, &purge->list);
	purge->tree = tcp_walk_open(&sk->tcp_rtx_queue);
	purge->size = sk->sk_wmem_queued;
	sk_wmem_queued_add(sk, -sk->sk_wmem_queued);
	tcp_purge_start(purge);
}

/**
 * __tcp_collapse_purge_acked - tcp_rtx_queue_unlink_and_free(), for a large ACK
 * @sk: the locked socket
 * @skb: wholly acknowledged. The caller comes with each such skb, in order.
 * @next: the skb after it, or NULL
 * @prior_snd_una: where the ACK begins
 *
 * Return: false if the caller must free @skb.
 */
bool __tcp_collapse_purge_acked(struct sock *sk, struct sk_buff *skb,
				const struct sk_buff *next, u32 prior_snd_una)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct tcp_purge *purge = tp->collapse.acked;

	if (!purge) {
		/* Decide at the first skb. Under pressure, the writer needs
		 * this very memory to go on.
		 */
		if (after(TCP_SKB_CB(skb)->seq, prior_snd_una) ||
		    tp->snd_una - prior_snd_una <= tcp_purge_threshold(sk) ||
		    tcp_under_memory_pressure(sk))
			return false;

		purge = tcp_purge_alloc(sk, false, LINUX_MIB_TCPCOLLAPSEPURGEACKED);
		if (!purge)
			return false;
		tp->collapse.acked = purge;
	}

	list_del(&skb->tcp_tsorted_anchor);
	tcp_rtx_queue_unlink(skb, sk);
	sk_wmem_queued_add(sk, -skb->truesize);
	purge->size += skb->truesize;
	__skb_queue_tail(&purge->list, skb);

	if (!next || after(TCP_SKB_CB(next)->end_seq, tp->snd_una)) {
		tp->collapse.acked = NULL;
		tcp_purge_start(purge);
	}
	return true;
}

static int __init tcp_purge_init(void)
{
	tcp_purge_wq = alloc_workqueue("tcp_purge", WQ_UNBOUND | WQ_MEM_RECLAIM,
				       TCP_PURGE_WORKERS);

	return tcp_purge_wq ? 0 : -ENOMEM;
}
device_initcall(tcp_purge_init);
