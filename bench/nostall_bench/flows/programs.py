# SPDX-License-Identifier: GPL-2.0-only
"""Starting the programs at the two ends of a planted connection. The sender is the server."""

import contextlib
import functools
import multiprocessing
import os
import pwd
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from nostall import process
from nostall.errors import NostallError
from nostall.flows import diag
from nostall.proc import namespaces
from nostall_bench.flows import planting, scripts
from nostall_bench.flows.cases import Case
from nostall_bench.net import network
from nostall_bench.net.network import Namespace, Network

PORT = 5201
NEEDED = ("nginx", "curl", "nghttp", "sshd", "ssh", "ssh-keygen", "iperf3")
_NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; sendfile on; reset_timedout_connection on;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ listen {listen}; root {folder}; {limit} }}
}}
"""


@functools.cache
def _folder() -> Path:
    """Files to serve, and a key and a user for this guest's own sshd. They end with the guest."""
    folder = Path(tempfile.mkdtemp())
    for name, size in (("long", 1 << 34), ("short", scripts.SHORT_BYTES)):
        with (folder / name).open("wb") as file:
            file.truncate(size)
    process.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    Path("/run/sshd").mkdir(exist_ok=True)
    if "sshd" not in (user.pw_name for user in pwd.getpwall()):
        process.run("useradd", "--system", "sshd")
    return folder


def _web(case: Case, host: str) -> tuple[list[str], list[str]]:
    endpoint, http2 = f"[{host}]:{PORT}" if case.ipv6 else f"{host}:{PORT}", case.program == "http2"
    listen = endpoint + " http2" * http2
    listen += f" sndbuf={case.small_buffer // 2}" * (case.kind == "SO_SNDBUF")
    limit = f"limit_rate {case.slow_rate};" * (case.kind == "slow-writer")
    (settings := _folder() / "nginx.conf").write_text(
        _NGINX.format(folder=_folder(), listen=listen, limit=limit)
    )
    url = f"http://{endpoint}/long"
    if case.kind.startswith("short"):
        client = [
            "curl",
            "--no-progress-meter",
            "-Z",
            "--parallel-max",
            "3",
            "--parallel-immediate",
        ]
        client += ["-H", "Connection: close", f"http://{endpoint}/short?[1-100000]"]
    elif case.kind == "http2-window":
        client = ["nghttp", "--null-out", url]  # with the protocol's own window of 64 KiB
    else:
        client = ["curl", "-s", *["--http2-prior-knowledge"] * http2, url]
    return ["nginx", "-e", "stderr", "-c", str(settings)], client


def _ssh(host: str) -> tuple[list[str], list[str]]:
    key, quick = _folder() / "key", "-oKexAlgorithms=curve25519-sha256"
    server = [str(process.find("sshd")), "-D", "-f/dev/null", f"-p{PORT}", f"-h{key}", quick]
    server += [f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oPidFile=none"]
    client = ["ssh", "-nq", "-F/dev/null", f"-p{PORT}", f"-i{key}", "-oStrictHostKeyChecking=no"]
    return server, [*client, "-oUserKnownHostsFile=/dev/null", host, "exec cat /dev/zero"]


def _commands(case: Case, host: str) -> tuple[list[str], list[str]]:
    if case.program == "ssh":
        return _ssh(host)
    if case.program == "iperf3":
        slowly = [f"-b{case.slow_rate * 8}"] * (case.kind == "slow-writer")
        return ["iperf3", "-s", f"-p{PORT}"], ["iperf3", f"-c{host}", f"-p{PORT}", "-Rt99", *slowly]
    return _web(case, host)


@contextlib.contextmanager
def started(
    end: Namespace, program: Callable[[], object], cgroup: Path | None = None
) -> Iterator[int]:
    """Yields its pid."""

    def main() -> None:
        os.setsid()
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(os.getpid()))
        program()

    with namespaces.entered(planting.place(end)):
        (child := multiprocessing.get_context("fork").Process(target=main)).start()
    assert child.pid
    try:
        yield child.pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()


def _executing(command: list[str]) -> Callable[[], None]:
    process.require(command[0])

    def execute() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.execv(str(process.find(command[0])), command)

    return execute


def wait_for(what: str, holds: Callable[[diag.Diag], object], end: Namespace | None = None) -> None:
    """Until the sockets of that end, or of our own namespace, are as wanted."""
    place = planting.place(end) if end else namespaces.OWN
    with namespaces.entered(place), contextlib.closing(diag.Diag()) as sockets:
        for _ in range(2000):
            if holds(sockets):
                return
            time.sleep(0.05)
    raise NostallError(f"waited in vain for {what}")


def _abort_connections(net: Network) -> None:
    """Or what a killed program had queued would flow on into the next case."""
    for end in (net.sender, net.receiver):
        with namespaces.entered(planting.place(end)), contextlib.closing(diag.Diag()) as sockets:
            if any(sockets.in_states(diag.HOLDING_A_PORT)):
                subprocess.run(["ss", "--kill", "--tcp"], capture_output=True, check=False)


@contextlib.contextmanager
def transfer(net: Network, case: Case, cgroup: Path | None = None) -> Iterator[tuple[int, int]]:
    """A new connection, once it has had time to reach its limit. Yields the pids of its ends."""
    host = network.SENDER_ADDRESS_V6 if case.ipv6 else network.SENDER_ADDRESS
    if case.program == "python":
        serve = lambda: scripts.serve(case, scripts.listen(case, (host, PORT)))  # noqa: E731
        receive: Callable[[], None] = functools.partial(scripts.receive, case, (host, PORT))
    else:
        serve, receive = map(_executing, _commands(case, host))
    with contextlib.ExitStack() as stack:
        stack.callback(_abort_connections, net)
        if case.earlier_rtt != 1:
            planting.shape(net, case, "change", case.earlier_rtt)
        sender = stack.enter_context(started(net.sender, serve, cgroup))
        wait_for("the server", lambda sockets: any(sockets.listeners()), net.sender)
        receiver = stack.enter_context(started(net.receiver, receive))
        # Past any handshake of the program's own.
        least = 0 if case.program == "python" else 8000
        wait_for(
            "the transfer",
            lambda sockets: any(row[4] + row[6] >= least for row in sockets.traffic()),
            net.sender,
        )
        if case.cross_traffic:
            stack.enter_context(started(net.router, functools.partial(scripts.cross_traffic, case)))
        if case.earlier_rtt != 1:
            time.sleep(0.5)
            planting.shape(net, case, "change")
        time.sleep(case.settling_seconds)
        yield sender, receiver
