// SPDX-License-Identifier: GPL-2.0-only
/* net.ipv4.tcp_collapse_max_bytes bounds what one overflow collapses. */

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../../kselftest.h"

#define LIMIT_PATH	"/proc/sys/net/ipv4/tcp_collapse_max_bytes"
#define MIB		(1024 * 1024)
#define FILL		(2 * MIB)
#define SEGMENT		100
#define MAX_SEGMENT	32768

/* A slice of these is a little over half of a 64 KiB page. It is a multiple of
 * the window's unit, or any kernel's window would creep as it is rounded up.
 */
#define AWKWARD_SEGMENT	192

struct connection {
	int sender, receiver;
	unsigned int sent, taken;
};

static int must(int result, const char *what)
{
	if (result < 0)
		ksft_exit_fail_msg("%s: %s\n", what, strerror(errno));
	return result;
}

static void set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

static void enter_namespace(int limit)
{
	struct ifreq lo = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	FILE *file;
	int fd;

	if (unshare(CLONE_NEWNET))
		ksft_exit_skip("cannot make a network namespace\n");

	file = fopen(LIMIT_PATH, "w");
	if (!file)
		ksft_exit_skip("cannot open " LIMIT_PATH "\n");
	fprintf(file, "%d\n", limit);
	must(fclose(file), LIMIT_PATH);

	fd = must(socket(AF_INET, SOCK_DGRAM, 0), "socket");
	must(ioctl(fd, SIOCSIFFLAGS, &lo), "bringing lo up");
	close(fd);
}

static struct connection connect_pair(int buffer)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	socklen_t size = sizeof(address);
	struct connection c = {};

	set_option(listener, SOL_SOCKET, SO_RCVBUFFORCE, buffer / 2);
	must(bind(listener, (void *)&address, size), "bind");
	must(listen(listener, 1), "listen");
	must(getsockname(listener, (void *)&address, &size), "getsockname");

	c.sender = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	set_option(c.sender, IPPROTO_TCP, TCP_NODELAY, 1);
	must(connect(c.sender, (void *)&address, size), "connect");
	c.receiver = must(accept(listener, NULL, NULL), "accept");
	close(listener);
	return c;
}

/* The first field of SO_MEMINFO is the receive memory. */
static int memory(const struct connection *c)
{
	socklen_t size = sizeof(int);
	int bytes;

	must(getsockopt(c->receiver, SOL_SOCKET, SO_MEMINFO, &bytes, &size),
	     "SO_MEMINFO");
	return bytes;
}

static int retransmissions(const struct connection *c)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	must(getsockopt(c->sender, IPPROTO_TCP, TCP_INFO, &info, &size), "TCP_INFO");
	return info.tcpi_total_retrans;
}

static unsigned char byte_at(unsigned int offset)
{
	return offset % 251;
}

/* Wait for it to arrive, so that it has an skb of its own. False if it has not
 * in a second.
 */
static bool send_segment(struct connection *c, int length)
{
	unsigned char data[MAX_SEGMENT];
	int i, waiting;

	for (i = 0; i < length; i++)
		data[i] = byte_at(c->sent + i);
	c->sent += must(send(c->sender, data, length, MSG_EOR), "send");

	for (i = 0; i < 1000; i++, usleep(1000)) {
		must(ioctl(c->receiver, FIONREAD, &waiting), "FIONREAD");
		if (waiting == c->sent - c->taken)
			return true;
	}
	return false;
}

/* Read all that has been sent, and say whether it is right. */
static bool catch_up(struct connection *c)
{
	unsigned char data[4096];
	int i, count = 1;

	while (count && c->taken < c->sent) {
		count = must(recv(c->receiver, data, sizeof(data), 0), "recv");
		for (i = 0; i < count; i++)
			if (data[i] != byte_at(c->taken++))
				return false;
	}
	return c->taken == c->sent;
}

static bool read_to_the_end(struct connection *c)
{
	bool intact;
	char more;

	must(shutdown(c->sender, SHUT_WR), "shutdown");
	intact = catch_up(c) && !must(recv(c->receiver, &more, 1, 0), "recv");
	close(c->sender);
	close(c->receiver);
	return intact;
}

/* Return how much memory the first overflow freed. */
static int overflow(int limit)
{
	struct connection c;
	int before, freed;

	enter_namespace(limit);
	c = connect_pair(8 * FILL);
	while (memory(&c) < FILL)
		send_segment(&c, SEGMENT);

	/* The kernel doubles this. */
	set_option(c.receiver, SOL_SOCKET, SO_RCVBUFFORCE, FILL / 2);
	do {
		before = memory(&c);
		send_segment(&c, SEGMENT);
		freed = before - memory(&c);
	} while (freed <= 0);

	ksft_print_msg("limit %d: %d of %d bytes freed\n", limit, freed, before);
	ksft_test_result(read_to_the_end(&c), "limit %d: the data is intact\n", limit);
	return freed;
}

/* The window counts on data being packed densely, whatever the size of a page. */
static void fill_the_window(void)
{
	struct connection c;
	int drops;

	enter_namespace(1);
	c = connect_pair(FILL);

	/* Full segments open the window wide. */
	while (c.sent < 2 * FILL) {
		send_segment(&c, MAX_SEGMENT);
		catch_up(&c);
	}
	while (send_segment(&c, AWKWARD_SEGMENT))
		;

	drops = retransmissions(&c);
	ksft_print_msg("pages of %d: %u bytes take %d, with %d drops\n",
		       getpagesize(), c.sent - c.taken, memory(&c), drops);
	ksft_test_result(!drops && c.sent - c.taken > FILL / 4 * 3 &&
			 memory(&c) < FILL + FILL / 5,
			 "all that the window lets in is kept, and densely\n");
	ksft_test_result(read_to_the_end(&c), "a full window: the data is intact\n");
}

int main(void)
{
	ksft_print_header();
	ksft_set_plan(6);
	alarm(300);

	ksft_test_result(overflow(0) > FILL / 2, "limit off: a whole collapse\n");
	ksft_test_result(overflow(MIB) < FILL / 4, "limit on: one slice\n");
	fill_the_window();

	if (ksft_get_fail_cnt())
		ksft_exit_fail();
	ksft_exit_pass();
}
