// SPDX-License-Identifier: GPL-2.0-only
/* net.ipv4.tcp_collapse_max_bytes */

#include <linux/slab.h>
#include <linux/sysctl.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "compat.h"

struct tcp_collapse_net {
	struct ctl_table_header *header;
	struct ctl_table table[2];	/* the second stays empty */
};

static unsigned int tcp_collapse_net_id __read_mostly;

static int __net_init tcp_collapse_net_init(struct net *net)
{
	struct tcp_collapse_net *cn = net_generic(net, tcp_collapse_net_id);

	/* Whoever inherits a large tcp_rmem needs its guard too. */
	net->ipv4.sysctl_tcp_collapse_max_bytes =
		READ_ONCE(init_net.ipv4.sysctl_tcp_collapse_max_bytes);

	cn->table[0] = (struct ctl_table) {
		.procname	= "tcp_collapse_max_bytes",
		.data		= &net->ipv4.sysctl_tcp_collapse_max_bytes,
		.maxlen		= sizeof(int),
		.mode		= 0644,
		.proc_handler	= proc_dointvec_minmax,
		.extra1		= SYSCTL_ZERO,
	};
	cn->header = tcp_register_one_sysctl(net, cn->table);

	return cn->header ? 0 : -ENOMEM;
}

static void __net_exit tcp_collapse_net_exit(struct net *net)
{
	struct tcp_collapse_net *cn = net_generic(net, tcp_collapse_net_id);

	unregister_net_sysctl_table(cn->header);
}

static struct pernet_operations tcp_collapse_net_ops __net_initdata = {
	.init	= tcp_collapse_net_init,
	.exit	= tcp_collapse_net_exit,
	.id	= &tcp_collapse_net_id,
	.size	= sizeof(struct tcp_collapse_net),
};

static int __init tcp_collapse_sysctl_init(void)
{
	return register_pernet_subsys(&tcp_collapse_net_ops);
}
device_initcall(tcp_collapse_sysctl_init);
