/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _TCP_COLLAPSE_PURGE_H
#define _TCP_COLLAPSE_PURGE_H

#include <net/sock.h>

void tcp_purge_covered(struct sock *sk, struct sk_buff_head *list, u32 truesize);

#endif /* _TCP_COLLAPSE_PURGE_H */
