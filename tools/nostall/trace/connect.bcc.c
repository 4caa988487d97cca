// SPDX-License-Identifier: GPL-2.0-only
/* connect.bt, for bcc. */
#include <uapi/linux/errno.h>
#include <uapi/linux/ptrace.h>

BPF_HASH(start, u32, u64);
BPF_HISTOGRAM(latency_ns);
BPF_ARRAY(no_port, u64, 1);

int connect_begins(struct pt_regs *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 now = bpf_ktime_get_ns();

	start.update(&thread, &now);
	return 0;
}

int search_ends(struct pt_regs *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();

	if (start.lookup(&thread) && (int)PT_REGS_RC(ctx) == -EADDRNOTAVAIL)
		no_port.atomic_increment(0);
	return 0;
}

int connect_ends(struct pt_regs *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 *since = start.lookup(&thread);

	if (!since)
		return 0;

	latency_ns.atomic_increment(bpf_log2l(bpf_ktime_get_ns() - *since));
	start.delete(&thread);
	return 0;
}
