/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef __UM_STOPWATCH_H
#define __UM_STOPWATCH_H

long long os_thread_nsecs(void);
void stopwatch_restart(void);
void stopwatch_lap(void);

#endif
