// SPDX-License-Identifier: GPL-2.0-only
/* Opening a tree of skbs in the middle, and putting it together again. */

#include <linux/rbtree_augmented.h>
#include <net/tcp.h>

#include "walk.h"

/* Move all skbs from @root to the walk, which begins above @seq. */
struct tcp_walk tcp_walk_open_after(struct rb_root *root, u32 seq)
{
	struct rb_node *node, *next;
	struct tcp_walk walk = {};

	for (node = root->rb_node; node; node = next) {
		if (after(TCP_SKB_CB(rb_to_skb(node))->seq, seq)) {
			next = node->rb_left;
			node->rb_left = walk.high;
			walk.high = node;
		} else {
			next = node->rb_right;
			node->rb_right = walk.low;
			walk.low = node;
		}
	}
	*root = RB_ROOT;
	return walk;
}

/* Make a subtree a tree of its own, and return its black height. */
static int tcp_tree_detach(struct rb_node *node)
{
	int height = 0;

	if (node)
		rb_set_parent_color(node, NULL, RB_BLACK);

	for (; node; node = node->rb_left)
		height += rb_is_black(node);

	return height;
}

/* Join two subtrees and the @node that lies between them. It goes where the
 * taller one's near side is as tall as the other. Being red and having black
 * children, it can break only the rule that an insertion breaks.
 */
static struct rb_node *tcp_tree_join(struct rb_node *low, struct rb_node *node,
				     struct rb_node *high)
{
	int excess = tcp_tree_detach(low) - tcp_tree_detach(high);
	struct rb_root root = { excess >= 0 ? low : high };
	struct rb_node **link = &root.rb_node, *parent = NULL;
	bool in_low = excess >= 0;

	excess = abs(excess);
	while (*link && (excess || rb_is_red(*link))) {
		parent = *link;
		excess -= rb_is_black(parent);
		link = in_low ? &parent->rb_right : &parent->rb_left;
	}

	node->rb_left = in_low ? *link : low;
	node->rb_right = in_low ? high : *link;
	if (node->rb_left)
		rb_set_parent(node->rb_left, node);
	if (node->rb_right)
		rb_set_parent(node->rb_right, node);

	rb_set_parent_color(node, parent, RB_RED);
	*link = node;
	rb_insert_color(node, &root);

	return root.rb_node;
}

/* Put the skbs that were not taken in @root, with one join for each level. */
void tcp_walk_close(struct tcp_walk walk, struct rb_root *root)
{
	struct rb_node *node, *tree = NULL;

	while ((node = walk.high) != NULL) {
		walk.high = node->rb_left;
		tree = tcp_tree_join(tree, node, node->rb_right);
	}
	while ((node = walk.low) != NULL) {
		walk.low = node->rb_right;
		tree = tcp_tree_join(node->rb_left, node, tree);
	}
	root->rb_node = tree;
}
