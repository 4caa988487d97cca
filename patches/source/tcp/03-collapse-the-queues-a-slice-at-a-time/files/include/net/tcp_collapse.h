/* SPDX-License-Identifier: GPL-2.0-only */
/* TCP's calls into net/ipv4/tcp_collapse/.
 * See Documentation/networking/tcp-collapse.rst.
 */
#ifndef _NET_TCP_COLLAPSE_H
#define _NET_TCP_COLLAPSE_H

#include <net/tcp.h>

static inline int tcp_collapse_limit(const struct sock *sk)
{
	return READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_collapse_max_bytes);
}

/* For whatever frees skbs in the middle of the receive queue. */
static inline void tcp_collapse_forget_cursor(struct sock *sk)
{
	tcp_sk(sk)->collapse.cursor = NULL;
}

static inline void tcp_collapse_reset(struct sock *sk)
{
	memset(&tcp_sk(sk)->collapse, 0, sizeof(struct tcp_collapse_state));
}

#endif /* _NET_TCP_COLLAPSE_H */
