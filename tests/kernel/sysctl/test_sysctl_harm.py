# SPDX-License-Identifier: GPL-2.0-only
"""What a finding about a harmful value says will happen does, and does not without the value."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import re
import resource
import select
import socket
import struct
import termios
import threading
import time
from pathlib import Path

import pytest

from nostall.proc.ram import total_ram
from nostall.process import run
from nostall.sysctl import keys
from nostall.sysctl.audit import auditing, rules
from nostall.sysctl.files.sources import File, Sources
from nostall.sysctl.host import live
from nostall.sysctl.host.facts import Target
from nostall.sysctl.predict.prediction import predict
from nostall_bench.net.daemon import RESET_ON_CLOSE
from sysctl_host import blank_host, libc

TCP = "net.ipv4.tcp_"
KIB, MIB = 1 << 10, 1 << 20
SIOCOUTQNSD, SO_ATTACH_FILTER, SO_SNDBUFFORCE = 0x894B, 26, 32
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55
SYN_SENT = 2
NOBODY = 65534


@contextlib.contextmanager
def on_host():
    """Step out of a test's network namespace, which does not show the keys that all share."""
    with Path("/proc/thread-self/ns/net").open() as here, Path("/proc/1/ns/net").open() as host:
        assert libc.setns(host.fileno(), 0) == 0
        try:
            yield
        finally:
            assert libc.setns(here.fileno(), 0) == 0


def put(path, value):
    """Returns the value that it had."""
    with on_host() if keys.lookup(path).container == "shared" else contextlib.nullcontext():
        if not live.is_writable(path):
            pytest.skip(f"this kernel has no {path}")
        before = live.read(path)
        live.write(path, value)
        return before


@contextlib.contextmanager
def warned(code, text):
    """Put these lines in force, and yield what `check` says of the first."""
    file = File("a.conf", text.replace("; ", "\n").encode())
    with on_host():
        prediction = predict(Sources.of([file]), Target(), whole_host=False)
    found = [f for f in auditing.report(prediction).findings if (f.code, f.line) == (code, 1)]
    with contextlib.ExitStack() as undo:
        for line in prediction.parsed[file.path].lines:
            undo.callback(put, line.path, put(line.path, line.value))
        yield found[0].message


@pytest.fixture
def sockets(netns):
    """Closes what it is given, in a namespace whose loopback is up."""
    run("ip", "link", "set", "lo", "up", "mtu", "1500")
    with contextlib.ExitStack() as stack:
        yield stack


def listener(sockets, backlog=1000):
    return sockets.enter_context(socket.create_server(("127.0.0.1", 0), backlog=backlog))


def knock(sockets, server):
    client = sockets.enter_context(socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
    with contextlib.suppress(BlockingIOError):
        client.connect(server.getsockname())
    return client


def pair(sockets):
    client = knock(sockets, server := listener(sockets))
    return client, sockets.enter_context(server.accept()[0])


def info(own, layout):
    size = struct.calcsize(layout)
    return struct.unpack(layout, own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, size))[0]


def queued(own, request):
    return struct.unpack("i", fcntl.ioctl(own, request, bytes(4)))[0]


def fill(sender, most):
    sent = 0
    with contextlib.suppress(BlockingIOError):
        while sent < most:
            sent += sender.send(bytes(256 * KIB))
    return sent


def delay(milliseconds):
    run("tc", "qdisc", "add", "dev", "lo", "root", "netem", "delay", f"{milliseconds}ms")


def most_in_flight(enough, total, write=MIB):
    """While `total` bytes pass. That bounds the rate, however fast the machine is."""
    with contextlib.ExitStack() as sockets:
        sender, receiver = pair(sockets)
        most = 0
        while most < enough and total > 0:
            while select.select([], [sender], [], 0)[1]:
                sender.send(bytes(write))
            # In this order, a segment that leaves between the two does not count.
            unsent = queued(sender, SIOCOUTQNSD)
            most = max(most, queued(sender, termios.TIOCOUTQ) - unsent)
            if select.select([receiver], [], [], 0.01)[0]:
                total -= len(receiver.recv(MIB))
        return most


@pytest.mark.parametrize(
    ("code", "text", "window"),
    [
        ("tcp-feature-off", f"{TCP}window_scaling = 0", 64 * KIB),
        ("tcp-feature-off", f"{TCP}moderate_rcvbuf = 0; {TCP}rmem = 4096 131072 9000000", 1 << 17),
        ("limit-too-small", f"{TCP}rmem = 4096 16384 32768", 32 * KIB),
    ],
)  # fmt: skip
def test_a_long_path_is_slow(sockets, code, text, window):
    delay(25)
    with warned(code, text) as message:
        held = most_in_flight(window + 1, total=8 * window)
    assert 0 < held <= window
    if promised := re.search(r"at most ([\d.]+) Mb/s", message):
        assert held * 8 / 0.1 <= float(promised[1]) * 1.05e6


def test_small_writes_are_held_to_a_small_send_buffer(sockets):
    delay(25)
    assert most_in_flight(128 * KIB, total=32 * MIB, write=16 * KIB) >= 128 * KIB
    with warned("limit-too-small", f"{TCP}wmem = 4096 16384 32768"):
        assert 0 < most_in_flight(128 * KIB, total=MIB, write=16 * KIB) <= 64 * KIB


def test_past_tcp_mem_no_buffer_grows(sockets):
    # Each CPU keeps up to 1 MiB out of the kernel's count.
    hoarder, _ = pair(sockets)
    hoarder.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 8 * MIB)
    fill(hoarder, 6 * MIB)
    delay(25)
    with warned("limit-too-small", f"{TCP}mem = 256 512 65536"):
        assert 0 < most_in_flight(256 * KIB, total=MIB) < 256 * KIB


def test_past_udp_mem_a_socket_with_room_gets_nothing(sockets):
    def held():
        own = sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        own.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 * MIB)
        own.bind(("127.0.0.1", 0))
        for _ in range(140):
            own.sendto(bytes(60_000), own.getsockname())
        return struct.unpack("I", own.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))[0]

    # The first also takes the megabyte that each CPU keeps out of the kernel's count.
    assert held() > 8 * MIB
    with warned("limit-too-small", "net.ipv4.udp_mem = 2 4 8"):
        assert held() < MIB


@pytest.mark.parametrize("text", ["vm.dirty_bytes = 20000", "vm.dirty_ratio = 0"])
def test_writers_wait_for_the_disk_after_a_few_pages(text):
    def threshold():
        return int(re.search(r"nr_dirty_threshold (\d+)", Path("/proc/vmstat").read_text())[1])

    assert threshold() > 10_000
    with blank_host():
        file = File("a.conf", text.encode())
        prediction = predict(Sources.of([file]), Target(), whole_host=False)
        assert "limit-too-small" in {each.code for each in rules.judge(prediction)}
        run("sysctl", text.replace(" ", ""))
        assert threshold() <= 5


def test_without_such_a_value_the_window_grows(sockets):
    delay(25)
    assert most_in_flight(512 * KIB, total=32 * MIB) >= 512 * KIB


def repaired_at_once(sockets):
    """Lose three of ten segments, and return the most that are sent again in one round trip."""
    sender, receiver = pair(sockets)
    # Classic BPF: drop a packet whose TOS is 32. A retransmission has the socket's present one.
    steps = [
        (0x30, 0, 0, 2**32 - 0x100000 + 1),
        (0x15, 0, 1, 32),
        (6, 0, 0, 0),
        (6, 0, 0, 2**32 - 1),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    pointer = struct.pack("HP", len(steps), ctypes.addressof(program))
    receiver.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, pointer)
    sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    size = sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)
    for number in range(10):
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, 32 * (number in (0, 2, 4)))
        sender.send(bytes(size), socket.MSG_EOR)
    most = 0
    while queued(receiver, termios.FIONREAD) < 10 * size:
        most = max(most, info(sender, "36xI"))  # tcpi_retrans
        time.sleep(0.005)
    return most


def test_without_sack_one_loss_is_repaired_in_each_round_trip(sockets):
    live.write("net/ipv4/tcp_autocorking", "0")
    delay(100)
    # A guest that is held up can miss the moment, or run into a timeout.
    assert any(repaired_at_once(sockets) > 1 for _ in range(5))
    with warned("tcp-feature-off", f"{TCP}sack = 0"):
        assert any(repaired_at_once(sockets) == 1 for _ in range(5))


def test_without_timestamps_a_port_is_not_reused(sockets):
    def reused():
        server = listener(sockets)
        with live.temporarily(live.path_of("net.ipv4.ip_local_port_range"), "20000 20000"):
            socket.create_connection(server.getsockname()).close()
            server.accept()[0].close()
            time.sleep(1.1)
            with socket.socket() as again:
                return again.connect_ex(server.getsockname()) != errno.EADDRNOTAVAIL

    with warned("tcp-feature-off", f"{TCP}timestamps = 0; {TCP}tw_reuse = 1"):
        assert not reused()
        live.write("net/ipv4/tcp_timestamps", "1")
        assert reused()


def ignored(sockets, server, clients):
    """How many of these get no answer."""
    knocking = []
    for _ in range(clients):
        knocking.append(knock(sockets, server))
        select.select([], knocking[-1:], [], 0.01)
    time.sleep(0.1)
    return [info(client, "B") for client in knocking].count(SYN_SENT)


def test_without_cookies_half_open_connections_keep_clients_out(sockets):
    server = listener(sockets, backlog=4)
    # A connection then stays half-open until it brings data.
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 60)
    assert ignored(sockets, server, 10) == 0
    with warned("tcp-feature-off", f"{TCP}syncookies = 0"):
        assert ignored(sockets, server, 10) == 10


def test_somaxconn(sockets):
    assert ignored(sockets, listener(sockets), 40) == 0
    with warned("limit-too-small", "net.core.somaxconn = 16"):
        assert ignored(sockets, listener(sockets), 40) in (23, 24)


def test_conntrack(sockets):
    if os.system("modprobe --quiet --first-time nf_conntrack enable_hooks=1"):
        pytest.skip("this kernel has no conntrack module, or has it loaded")
    (listed := Path("/run/modules-load.d/conntrack.conf")).parent.mkdir(exist_ok=True)
    listed.write_text("nf_conntrack\n")
    try:
        with warned("limit-too-small", "net.netfilter.nf_conntrack_max = 32"):
            assert ignored(sockets, listener(sockets), 40) >= 8
        assert ignored(sockets, listener(sockets), 40) == 0
    finally:
        listed.unlink()
        os.system("modprobe --quiet --remove nf_conntrack")


def test_neighbours(sockets):
    def reached(network):
        with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sender:
            for host in range(10, 50):
                with contextlib.suppress(OSError):
                    sender.sendto(b"", (f"{network}{host}", 9))
        return Path("/proc/thread-self/net/arp").read_text().count(network)

    links = ["link add near type veth peer name far", "link set near up", "link set far up"]
    links += [f"address add {network}.1/24 dev near" for network in ("192.0.2", "198.51.100")]
    run("ip", "-batch", "-", stdin="\n".join(links) + "\n")
    with warned("limit-too-small", "net.ipv4.neigh.default.gc_thresh3 = 16"):
        assert reached("192.0.2.") <= 16
    assert reached("198.51.100.") == 40


def count_in_child(make, attempts, limit=None, user=NOBODY):
    """How often `make` succeeds, in a process that is there before the limit is."""
    count, (start, go) = mmap.mmap(-1, 4), socket.socketpair()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
            os.setuid(user)
            go.close()
            start.recv(1)
            made = []
            for number in range(attempts):
                made.append(make(number))
                struct.pack_into("i", count, 0, number + 1)
        finally:
            os._exit(0)
    with start, go, warned("limit-too-small", limit) if limit else contextlib.nullcontext():
        go.close()
        os.waitpid(child, 0)
    return struct.unpack("i", count)[0]


def checked(result):
    assert result >= 0
    return result


def a_thread(_):
    threading.stack_size(64 * KIB)
    threading.Thread(target=time.sleep, args=(600,)).start()


def a_watch(_):
    return checked(libc.inotify_add_watch(checked(libc.inotify_init()), b"/", 1))


def more_files(number):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024 + 1024 * number))


@pytest.mark.long
@pytest.mark.parametrize(
    ("text", "make", "attempts", "most"),
    [
        ("fs.file-max = 600", lambda _: os.open("/", os.O_RDONLY), 900, 600),
        ("fs.inotify.max_user_instances = 4", lambda _: checked(libc.inotify_init()), 20, 4),
        ("fs.inotify.max_user_watches = 4", a_watch, 20, 4),
        ("kernel.pid_max = 350", a_thread, 360, 349),
        ("kernel.threads-max = 150", a_thread, 160, 150),
        ("vm.max_map_count = 3000", lambda _: mmap.mmap(-1, 1), 3100, 3000),
        (
            "vm.overcommit_ratio = 20; vm.overcommit_memory = 2",
            lambda _: mmap.mmap(-1, total_ram() // 50, mmap.MAP_PRIVATE),
            25,
            10,
        ),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_program_runs_out(text, make, attempts, most):
    assert count_in_child(make, attempts, text) <= most
    assert count_in_child(make, attempts) == attempts


def test_nr_open():
    assert count_in_child(more_files, 5, "fs.nr_open = 2048", user=0) == 2
    assert count_in_child(more_files, 5, user=0) == 5


def test_ports(sockets):
    server = listener(sockets)
    with warned("limit-too-small", "net.ipv4.ip_local_port_range = 20000 20019") as message:
        assert "Only 20 " in message
        assert ignored(sockets, server, 20) == 0
        with pytest.raises(OSError, match="Cannot assign"):
            knock(sockets, server)
    assert ignored(sockets, server, 1) == 0


@pytest.mark.parametrize("side", ["rmem", "wmem"])
def test_a_stalled_socket_fills_a_large_initial_buffer(sockets, side):
    def holds_much(attempts):
        sender, receiver = pair(sockets)
        end = (receiver, termios.FIONREAD) if side == "rmem" else (sender, termios.TIOCOUTQ)
        for _ in range(attempts):
            fill(sender, 32 * MIB)
            time.sleep(0.1)
            if queued(*end) > 4.5 * MIB:
                return True
        return False

    assert not holds_much(attempts=5)
    with warned("large-initial-buffer", f"{TCP}{side} = 8192 12582912 16777216"):
        assert holds_much(attempts=100)


def available():
    return int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]) * KIB


@pytest.mark.parametrize("key", ["vm.min_free_kbytes", "vm.watermark_scale_factor"])
def test_the_kernel_keeps_free_what_the_finding_says(key):
    value = total_ram() // 4 // KIB if "kbytes" in key else 2000
    before = available()
    with warned("takes-the-ram", f"{key} = {value}") as message:
        marks = re.findall(r"\bhigh +(\d+)", Path("/proc/zoneinfo").read_text())
        lost = before - available()
    said = float(re.search(r"keep ([\d.]+) GiB", message)[1]) * 2**30
    assert sum(map(int, marks)) * mmap.PAGESIZE == pytest.approx(said, rel=0.1)
    assert lost > 0.8 * said


@pytest.mark.long
def test_huge_pages_beyond_the_ram_take_nearly_all_of_it():
    with warned("takes-the-ram", f"vm.nr_hugepages = {total_ram() // MIB}"):
        left = available()
    assert left < total_ram() / 10 < available()


@pytest.mark.long
def test_tcp_mem_in_bytes_lets_tcp_past_the_kernels_own_limit(sockets):
    with on_host():
        limit = int(live.read("net/ipv4/tcp_mem").split()[2]) * mmap.PAGESIZE
    live.write("net/ipv4/tcp_wmem", f"4096 {64 * MIB} {64 * MIB}")

    def taken():
        with contextlib.ExitStack() as stack:
            senders = [pair(stack)[0] for _ in range(limit * 5 // 4 // (32 * MIB) + 1)]
            return sum(fill(sender, 32 * MIB) for sender in senders)

    assert taken() < limit * 1.05
    with warned("beyond-ram", f"{TCP}mem = {limit} {limit} {limit}"):
        assert taken() > limit * 1.2


@pytest.mark.long
def test_udp_mem_in_bytes_lets_udp_past_the_kernels_own_limit(sockets):
    with on_host():
        limit = int(live.read("net/ipv4/udp_mem").split()[2]) * mmap.PAGESIZE

    def held():
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, limit)
            own.bind(("127.0.0.1", 0))
            for _ in range(limit * 5 // 4 // 60_000):
                own.sendto(bytes(60_000), own.getsockname())
            return struct.unpack("I", own.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4))[0]

    assert held() < limit * 1.05
    with warned("beyond-ram", f"net.ipv4.udp_mem = {limit} {limit} {limit}"):
        assert held() > limit * 1.2


@pytest.mark.long
def test_overcommit_kbytes():
    def allocate(_):
        return mmap.mmap(-1, total_ram() // 50, mmap.MAP_PRIVATE)

    text = f"vm.overcommit_kbytes = {total_ram() // 5 // KIB}; vm.overcommit_memory = 2"
    # Any write to the one key sets the other to 0.
    with live.temporarily(live.path_of("vm.overcommit_ratio"), "50"):
        assert count_in_child(allocate, 25, text) <= 10
    assert count_in_child(allocate, 25) == 25
