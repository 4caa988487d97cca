/* SPDX-License-Identifier: GPL-2.0-only */
/* All that differs between the kernels from 5.10 on. See the Makefile. */
#ifndef _TCP_COLLAPSE_COMPAT_H
#define _TCP_COLLAPSE_COMPAT_H

#include <net/mptcp.h>
#include <net/tcp.h>

/* Older kernels find the end of @table by an empty second entry. */
static inline struct ctl_table_header *
tcp_register_one_sysctl(struct net *net, struct ctl_table *table)
{
#ifdef HAVE_register_net_sysctl_sz
	return register_net_sysctl_sz(net, "net/ipv4", table, 1);
#else
	return register_net_sysctl(net, "net/ipv4", table);
#endif
}

#ifndef HAVE_sk_drops_skbadd
#define sk_drops_skbadd sk_drops_add
#endif

#ifndef HAVE_skb_frags_readable
static inline bool skb_frags_readable(const struct sk_buff *skb)
{
	return true;
}
#endif

#ifndef HAVE_tcp_adjust_rcv_ssthresh
static inline void tcp_adjust_rcv_ssthresh(struct sock *sk)
{
	struct tcp_sock *tp = tcp_sk(sk);

	tp->rcv_ssthresh = min(tp->rcv_ssthresh, 4U * tp->advmss);
}
#endif

#ifndef HAVE_tcp_skb_can_collapse_rx
static inline bool tcp_skb_can_collapse_rx(const struct sk_buff *to,
					   const struct sk_buff *from)
{
#ifdef CONFIG_TLS_DEVICE
	if (to->decrypted != from->decrypted)
		return false;
#endif
	return mptcp_skb_can_collapse(to, from);
}
#endif

/* Older cgroups refuse a softirq at their limit, whatever cache they could drop. */
static inline bool tcp_cgroup_can_overcharge(void)
{
#ifdef HAVE_atomic_memcg_charge
	return true;
#else
	return false;
#endif
}

static inline bool tcp_window_may_shrink(const struct sock *sk)
{
#ifdef HAVE_sysctl_tcp_shrink_window
	return READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_shrink_window) &&
	       tcp_sk(sk)->rx_opt.rcv_wscale;
#else
	return false;
#endif
}

static inline void tcp_drop_pruned(struct sock *sk, struct sk_buff *skb)
{
	sk_drops_skbadd(sk, skb);
#if defined(HAVE_sk_skb_reason_drop)
	sk_skb_reason_drop(sk, skb, SKB_DROP_REASON_TCP_OFO_QUEUE_PRUNE);
#elif defined(HAVE_SKB_DROP_REASON_TCP_OFO_QUEUE_PRUNE)
	kfree_skb_reason(skb, SKB_DROP_REASON_TCP_OFO_QUEUE_PRUNE);
#else
	__kfree_skb(skb);
#endif
}

/* sk_rmem_schedule() has never written to the skb, but has not always said so. */
static inline bool tcp_rmem_schedule(struct sock *sk, const struct sk_buff *skb,
				     int size)
{
	return sk_rmem_schedule(sk, (struct sk_buff *)skb, size);
}

#endif /* _TCP_COLLAPSE_COMPAT_H */
