/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _TCP_COLLAPSE_PACK_H
#define _TCP_COLLAPSE_PACK_H

#include <linux/sizes.h>
#include <net/tcp.h>

/* The most payload in a packed skb. Its pages fit in MAX_SKB_FRAGS. */
#define TCP_PACK_LEN	SZ_64K

/**
 * struct tcp_run - neighbouring skbs with no gap or boundary between them
 * @list: the receive queue, or NULL for the out-of-order queue
 * @first: the lowest skb
 * @last: the highest skb
 * @start: the first byte to keep, which is in @first
 * @end: the highest end_seq. An out-of-order skb can cover those after it.
 * @truesize: of all the skbs
 * @counter: the MIB entry that counts them, once they are replaced
 */
struct tcp_run {
	struct sk_buff_head	*list;
	struct sk_buff		*first;
	struct sk_buff		*last;
	u32			start;
	u32			end;
	u32			truesize;
	int			counter;
};

bool tcp_pack_run(struct sock *sk, const struct tcp_run *run);

#endif /* _TCP_COLLAPSE_PACK_H */
