// SPDX-License-Identifier: GPL-2.0-only
/* The longest that the kernel has held the CPU. */

#include <linux/minmax.h>
#include <linux/moduleparam.h>
#include <stopwatch.h>

static unsigned long started, longest_ns;
module_param(longest_ns, ulong, 0644);

/* What went before was the host's work: waking us, or stopping a program. */
void stopwatch_restart(void)
{
	started = os_thread_nsecs();
}

void stopwatch_lap(void)
{
	unsigned long now = os_thread_nsecs();

	longest_ns = max(longest_ns, now - started);
	started = now;
}
