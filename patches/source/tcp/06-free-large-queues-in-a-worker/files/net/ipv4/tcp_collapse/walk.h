/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _TCP_COLLAPSE_WALK_H
#define _TCP_COLLAPSE_WALK_H

#include <linux/skbuff.h>

/**
 * struct tcp_walk - a tree of skbs, opened to take out a run of them
 * @low: nodes before the run, highest first, chained by rb_right. Each still
 *	has its left subtree.
 * @high: nodes yet to be taken, lowest first, chained by rb_left. Each still
 *	has its right subtree.
 *
 * Unlike rb_erase(), taking an skb does not rebalance anything.
 */
struct tcp_walk {
	struct rb_node	*low;
	struct rb_node	*high;
};

static inline void tcp_walk_descend(struct tcp_walk *walk, struct rb_node *node)
{
	while (node) {
		struct rb_node *left = node->rb_left;

		node->rb_left = walk->high;
		walk->high = node;
		node = left;
	}
}

/* Move all skbs from @root to the walk, which begins at the lowest. */
static inline struct tcp_walk tcp_walk_open(struct rb_root *root)
{
	struct tcp_walk walk = {};

	tcp_walk_descend(&walk, root->rb_node);
	*root = RB_ROOT;
	return walk;
}

static inline struct sk_buff *tcp_walk_peek(const struct tcp_walk *walk)
{
	return rb_to_skb(walk->high);
}

/* Take out the skb that tcp_walk_peek() gave. */
static inline void tcp_walk_take(struct tcp_walk *walk)
{
	struct rb_node *node = walk->high;

	walk->high = node->rb_left;
	/* This is skb->dev too. */
	node->rb_left = NULL;
	tcp_walk_descend(walk, node->rb_right);
}

#endif /* _TCP_COLLAPSE_WALK_H */
