// SPDX-License-Identifier: GPL-2.0-only
/* Detaching many skbs at once, and leaving it to a worker to free them.
 *
 * Their charge goes back as they are detached, which is when the stock kernel
 * gives it back. So a late worker cannot put tcp_mem or a cgroup under pressure,
 * and needs nothing of the socket. If the skbs cannot be deferred, the caller
 * frees them as it always has.
 */

#include <linux/prefetch.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "compat.h"
#include "slice.h"

/* Enough to keep up with several peers, and few enough for a mass exit. */
#define TCP_PURGE_WORKERS	8

/* Whatever the limit, no less than this is worth a worker. */
#define TCP_PURGE_MIN		SZ_256K

/**
 * struct tcp_purge - skbs that only the worker can reach
 * @work: frees them
 * @net: counts them, and may own something that they refer to
 * @list: some of them
 * @tree: the others
 * @received: they still name a socket as their owner, which may be gone
 * @size: their truesize
 * @charge: how much of that tcp_mem and the cgroup had counted
 */
struct tcp_purge {
	struct work_struct	work;
	struct net		*net;
	struct sk_buff_head	list;
	struct rb_root		tree;
	bool			received;
	u32			size;
	u32			charge;
};

static struct workqueue_struct *tcp_purge_wq __ro_after_init;
static atomic_long_t tcp_purge_pending;

static void tcp_purge_skb(const struct tcp_purge *purge, struct sk_buff *skb)
{
	if (purge->received) {
		skb->destructor = NULL;
		skb->sk = NULL;
	} else {
		tcp_skb_tsorted_anchor_cleanup(skb);
	}
	__kfree_skb(skb);
	cond_resched();
}

static void tcp_purge_work(struct work_struct *work)
{
	struct tcp_purge *purge = container_of(work, struct tcp_purge, work);
	struct sk_buff *skb, *next;

	rbtree_postorder_for_each_entry_safe(skb, next, &purge->tree, rbnode)
		tcp_purge_skb(purge, skb);
	while ((skb = __skb_dequeue(&purge->list)) != NULL)
		tcp_purge_skb(purge, skb);

	atomic_long_sub(purge->size, &tcp_purge_pending);
	NET_ADD_STATS(purge->net, LINUX_MIB_TCPCOLLAPSEPURGEDONE, purge->size);
	put_net(purge->net);
	kfree(purge);
}

/* Nobody is charged for what is pending, so it has a bound of its own. Beyond
 * that, whoever makes the garbage pays for it at once.
 */
static bool tcp_purge_has_room(void)
{
	long pages = min_t(long, READ_ONCE(sysctl_tcp_mem[2]) / 4, totalram_pages() / 32);

	return atomic_long_read(&tcp_purge_pending) >> PAGE_SHIFT < pages;
}

/* NULL if the caller must free the skbs itself. */
static struct tcp_purge *tcp_purge_alloc(struct sock *sk, bool received, int counter)
{
	struct tcp_purge *purge = NULL;
	struct net *net = sock_net(sk);

	if (tcp_purge_wq && tcp_purge_has_room())
		purge = kzalloc(sizeof(*purge), GFP_ATOMIC | __GFP_NOWARN);

	/* A kernel socket can be closed by its namespace's end. */
	if (!purge || !maybe_get_net(net)) {
		NET_INC_STATS(net, LINUX_MIB_TCPCOLLAPSEPURGEDENIED);
		kfree(purge);
		return NULL;
	}

	NET_INC_STATS(net, counter);
	INIT_WORK(&purge->work, tcp_purge_work);
	__skb_queue_head_init(&purge->list);
	purge->net = net;
	purge->received = received;
	return purge;
}

static void tcp_purge_start(struct sock *sk, struct tcp_purge *purge)
{
	if (purge->received)
		atomic_sub(purge->size, &sk->sk_rmem_alloc);
	else
		sk_wmem_queued_add(sk, -purge->size);
	sk_mem_uncharge(sk, purge->charge);
	sk_mem_reclaim(sk);

	atomic_long_add(purge->size, &tcp_purge_pending);
	NET_ADD_STATS(purge->net, LINUX_MIB_TCPCOLLAPSEPURGEQUEUED, purge->size);
	queue_work(tcp_purge_wq, &purge->work);
}

/* Less memory than this is freed at once. */
static u32 tcp_purge_threshold(const struct sock *sk)
{
	int limit = tcp_collapse_limit(sk);

	return limit ? max(limit, TCP_PURGE_MIN) : U32_MAX;
}

/* Is the receive queue large, or with a NULL @list the out-of-order queue?
 * sk_rmem_alloc counts both, and what sockmap and the error queue hold.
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
	struct sk_buff *skb;

	if (skb_queue_len(queue) <= 2 || !tcp_queue_is_large(sk, queue))
		return;

	tcp_collapse_forget_cursor(sk);

	/* The last two stay. One may be a FIN, and from the other
	 * __tcp_close() learns that data was unread.
	 */
	purge = tcp_purge_alloc(sk, true, LINUX_MIB_TCPCOLLAPSEPURGERECEIVE);
	if (!purge) {
		while (may_sleep && skb_queue_len(queue) > 2) {
			__kfree_skb(__skb_dequeue(queue));
			cond_resched();
		}
		return;
	}

	skb_queue_splice_init(queue, &purge->list);
	while (skb_queue_len(queue) < 2)
		__skb_queue_head(queue, __skb_dequeue_tail(&purge->list));

	skb_queue_walk(&purge->list, skb) {
		purge->size += skb->truesize;
		if (may_sleep)
			cond_resched();
	}
	purge->charge = purge->size;
	tcp_purge_start(sk, purge);
}

static_assert(offsetof(struct sk_buff, next) ==
	      offsetof(struct sk_buff, rbnode.__rb_parent_color));

/* Skbs whose cache lines have been asked for, oldest first. */
struct tcp_prefetched {
	struct sk_buff	*skbs[32];
	unsigned int	in, out;
};

static void tcp_prefetch(struct tcp_prefetched *ring, struct rb_node *node)
{
	struct sk_buff *skb = rb_to_skb(node);

	if (skb) {
		prefetchw(skb);
		prefetch(&skb->truesize);
		ring->skbs[ring->in++ % ARRAY_SIZE(ring->skbs)] = skb;
	}
}

/* Move the skbs of @root to the list, and add up their size. In order, each
 * would be a cache miss that waits for the last, which takes most of the time
 * that freeing them does. So go in any order, with many misses under way.
 */
static void tcp_purge_take_tree(struct tcp_purge *purge, struct rb_root *root)
{
	struct tcp_prefetched ring = {};
	struct sk_buff *skb, *parents = NULL;

	tcp_prefetch(&ring, root->rb_node);
	*root = RB_ROOT;

	while (ring.out != ring.in) {
		skb = ring.skbs[ring.out++ % ARRAY_SIZE(ring.skbs)];
		purge->size += skb->truesize;

		/* This overwrites the node's parent, but not its children. */
		skb->next = parents;
		parents = skb;

		while (parents && ring.in - ring.out + 2 <= ARRAY_SIZE(ring.skbs)) {
			skb = parents;
			parents = skb->next;
			tcp_prefetch(&ring, skb->rbnode.rb_left);
			tcp_prefetch(&ring, skb->rbnode.rb_right);
			__skb_queue_tail(&purge->list, skb);
		}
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

	tcp_purge_take_tree(purge, &tcp_sk(sk)->out_of_order_queue);
	purge->charge = purge->size;
	tcp_purge_start(sk, purge);
}

/* What tcp_mem does not count of a sent skb: pages that it only borrows. */
static u32 tcp_skb_exempt(const struct sock *sk, const struct sk_buff *skb)
{
	/* Looking would cost a cache miss. */
	if (likely(!tcp_sk(sk)->collapse.sent_zerocopy))
		return 0;

	return skb->truesize - tcp_wmem_charge(skb);
}

void __tcp_collapse_purge_write_queues(struct sock *sk)
{
	struct tcp_purge *purge;
	struct sk_buff *skb;

	if (sk->sk_wmem_queued <= tcp_purge_threshold(sk))
		return;

	purge = tcp_purge_alloc(sk, false, LINUX_MIB_TCPCOLLAPSEPURGESEND);
	if (!purge)
		return;

	skb_queue_splice_init(&sk->sk_write_queue, &purge->list);
	swap(purge->tree, sk->tcp_rtx_queue);
	purge->size = sk->sk_wmem_queued;
	purge->charge = purge->size;
	if (tcp_sk(sk)->collapse.sent_zerocopy) {
		skb_queue_walk(&purge->list, skb)
			purge->charge -= tcp_skb_exempt(sk, skb);
		skb_rbtree_walk(skb, &purge->tree)
			purge->charge -= tcp_skb_exempt(sk, skb);
	}
	tcp_purge_start(sk, purge);
}

static bool tcp_skb_is_acked(const struct tcp_sock *tp, const struct sk_buff *skb)
{
	return skb && !after(TCP_SKB_CB(skb)->end_seq, tp->snd_una);
}

/* Judge an ACK by the memory that it frees from @skb on, not by its payload. */
static bool tcp_ack_is_large(const struct sock *sk, struct sk_buff *skb)
{
	s64 left = tcp_purge_threshold(sk);

	if (sk->sk_wmem_queued <= left)
		return false;

	for (; left >= 0 && tcp_skb_is_acked(tcp_sk(sk), skb); skb = skb_rb_next(skb))
		left -= skb->truesize;

	return left < 0;
}

/**
 * __tcp_collapse_purge_acked - tcp_rtx_queue_unlink_and_free(), for a large ACK
 * @sk: the locked socket
 * @skb: wholly acknowledged. The caller comes with each further one, in order.
 * @next: the skb after it, or NULL
 * @segments: how many the ACK has covered so far, with those of @skb
 *
 * Return: false if the caller must free @skb.
 */
bool __tcp_collapse_purge_acked(struct sock *sk, struct sk_buff *skb,
				const struct sk_buff *next, u32 segments)
{
	struct tcp_sock *tp = tcp_sk(sk);
	struct tcp_purge *purge = tp->collapse.acked;

	if (!purge) {
		/* Decide once, at the first skb that comes here. */
		if (segments - tcp_skb_pcount(skb) > TCP_PURGE_SEGMENTS ||
		    !tcp_ack_is_large(sk, skb))
			return false;

		purge = tcp_purge_alloc(sk, false, LINUX_MIB_TCPCOLLAPSEPURGEACKED);
		if (!purge)
			return false;
		tp->collapse.acked = purge;
	}

	list_del(&skb->tcp_tsorted_anchor);
	tcp_rtx_queue_unlink(skb, sk);
	purge->size += skb->truesize;
	purge->charge += skb->truesize - tcp_skb_exempt(sk, skb);
	__skb_queue_tail(&purge->list, skb);

	if (!tcp_skb_is_acked(tp, next)) {
		tp->collapse.acked = NULL;
		tcp_purge_start(sk, purge);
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
