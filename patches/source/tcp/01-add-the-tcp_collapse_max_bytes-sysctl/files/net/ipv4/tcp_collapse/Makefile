# SPDX-License-Identifier: GPL-2.0-only

obj-$(CONFIG_SYSCTL) += sysctl.o

# Stable and vendor kernels backport freely, so a version number says little.
# Each of these defines HAVE_NAME, for compat.h, if the file has that name.
have = $(if $(shell grep -lw $(1) $(srctree)/$(2)),-DHAVE_$(1))

ccflags-y += $(call have,register_net_sysctl_sz,include/net/net_namespace.h)
ccflags-y += $(call have,sk_drops_skbadd,include/net/sock.h)
ccflags-y += $(call have,sk_skb_reason_drop,include/linux/skbuff.h)
ccflags-y += $(call have,skb_frags_readable,include/linux/skbuff.h)
ccflags-y += $(call have,sysctl_tcp_shrink_window,include/net/netns/ipv4.h)
ccflags-y += $(call have,tcp_adjust_rcv_ssthresh,include/net/tcp.h)
ccflags-y += $(call have,tcp_skb_can_collapse_rx,include/net/tcp.h)
ccflags-y += $(call have,SKB_DROP_REASON_TCP_OFO_QUEUE_PRUNE,net/ipv4/tcp_input.c)

# This name says too little: at first it gave a softirq GFP_NOWAIT.
memcg_gfp = $(shell grep -A2 'gfp_t gfp_memcg_charge' $(srctree)/include/net/sock.h)
ccflags-y += $(if $(filter GFP_ATOMIC,$(memcg_gfp)),-DHAVE_atomic_memcg_charge)
