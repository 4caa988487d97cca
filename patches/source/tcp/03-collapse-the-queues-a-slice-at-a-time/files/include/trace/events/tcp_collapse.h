/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM tcp

#if !defined(_TRACE_TCP_COLLAPSE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_TCP_COLLAPSE_H

#include <linux/ipv6.h>
#include <linux/tracepoint.h>
#include <net/inet_sock.h>
#include <trace/events/net_probe_common.h>

/*
 * One slice of a socket's queues was collapsed. All sizes are bytes of socket
 * memory: rmem is what the socket held before, needed is the truesize of the
 * segment that asked for room, and cost is the work done.
 */
TRACE_EVENT(tcp_collapse_slice,

	TP_PROTO(const struct sock *sk, const struct sk_buff *skb,
		 int limit, int rmem, int cost, int freed),

	TP_ARGS(sk, skb, limit, rmem, cost, freed),

	TP_STRUCT__entry(
		__field(const void *, skaddr)
		__array(__u8, saddr, sizeof(struct sockaddr_in6))
		__array(__u8, daddr, sizeof(struct sockaddr_in6))
		__field(int, limit)
		__field(int, rcvbuf)
		__field(int, rmem)
		__field(int, needed)
		__field(int, cost)
		__field(int, freed)
	),

	TP_fast_assign(
		const struct inet_sock *inet = inet_sk(sk);

		__entry->skaddr = sk;

		memset(__entry->saddr, 0, sizeof(struct sockaddr_in6));
		memset(__entry->daddr, 0, sizeof(struct sockaddr_in6));
		TP_STORE_ADDR_PORTS(__entry, inet, sk);

		__entry->limit = limit;
		__entry->rcvbuf = sk->sk_rcvbuf;
		__entry->rmem = rmem;
		__entry->needed = skb->truesize;
		__entry->cost = cost;
		__entry->freed = freed;
	),

	TP_printk("src=%pISpc dest=%pISpc limit=%d rcvbuf=%d rmem=%d needed=%d cost=%d freed=%d",
		  __entry->saddr, __entry->daddr, __entry->limit,
		  __entry->rcvbuf, __entry->rmem, __entry->needed,
		  __entry->cost, __entry->freed)
);

#endif /* _TRACE_TCP_COLLAPSE_H */

#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE tcp_collapse

/* This part must be outside protection */
#include <trace/define_trace.h>
