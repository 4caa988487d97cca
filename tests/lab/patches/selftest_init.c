// SPDX-License-Identifier: GPL-2.0-only
/* Process 1 of a guest that has only /selftest. */

#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(void)
{
	mkdir("/proc", 0555);
	mount("proc", "/proc", "proc", 0, NULL);
	if (!fork())
		return execl("/selftest", "selftest", NULL);

	wait(NULL);
	tcdrain(STDOUT_FILENO);
	return reboot(RB_AUTOBOOT);
}
