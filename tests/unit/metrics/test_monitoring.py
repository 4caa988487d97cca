# SPDX-License-Identifier: GPL-2.0-only
"""The units, the alert rules and the dashboard, under the real programs, on the loopback."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from nostall import metrics, process
from nostall.metrics import tcp
from nostall.metrics.samples import render
from nostall.metrics.volumes import crypt_samples
from nostall.sysctl.files.root import Root
from nostall.sysctl.host.facts import Target
from sysctl_image import ETC, plant

UNPACKED = Path(sys.prefix, "unpacked/usr/bin")
ALERT_TESTS = Path(__file__).with_name("alert_tests.yml")
PROTOCOLS = "protocol size sockets memory press maxhdr\nTCPv6 2 1 9 no 3\nTCP   2  1  9   yes  3\n"


def unpacked(name):
    if not (UNPACKED / name).exists():
        pytest.skip(f"no {name}: `make dev` unpacks it on Debian 12")
    return UNPACKED / name


def test_memory_is_given_in_bytes():
    samples = tcp.memory_samples("TCP: inuse 1 mem 9\nUDP: mem 1\n", PROTOCOLS, "1 2 3", 4096)
    assert [sample.value for sample in samples] == [9 * 4096, 4096, 8192, 12288, 1]


def test_the_histogram_is_cumulative_and_always_has_the_same_buckets():
    buckets = [{"max_ns": (1 << bits) - 1, "count": 2} for bits in (9, 23, 24, 40)]
    text = render(tcp.overflow_samples(buckets, 1_500_000_000))
    for line in ('1.024e-06"} 2', '0.008388608"} 4', '0.016777216"} 6', '+Inf"} 8', "_sum 1.5"):
        assert f"{line}\n" in text
    assert text.count("\n") == render(tcp.overflow_samples([], 0)).count("\n")
    process.run(unpacked("promtool"), "check", "metrics", stdin=text)


def test_each_alert_fires_on_its_fault_alone():
    (group,) = yaml.safe_load(metrics.shipped("alerts.yml"))["groups"]
    tested = re.findall(r"- alertname: (\w+)", ALERT_TESTS.read_text())
    assert tested == [rule["alert"] for rule in group["rules"]]
    process.run(unpacked("promtool"), "test", "rules", ALERT_TESTS)


def test_systemd_accepts_the_units_and_the_timers_command_runs(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("no systemd-analyze")
    nostall = Path(sys.executable).with_name("nostall")
    units = [tmp_path / name for name in metrics.FILES if name.startswith("nostall-")]
    for unit in units:
        text = process.run(nostall, "metrics", "--print", unit.name)
        unit.write_text(text.replace("ExecStart=nostall", f"ExecStart={nostall}"))
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (verified.returncode, "nostall" in verified.stderr) == (0, False), verified.stderr
    (command,) = re.findall(r"ExecStart=(.*)", units[0].read_text())
    process.run("sh", "-c", command, env={"TEXTFILE_DIRECTORY": str(tmp_path)})
    assert "nostall_build_info{version=" in (tmp_path / "nostall.prom").read_text()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return f"127.0.0.1:{taken.getsockname()[1]}"


@contextlib.contextmanager
def prometheus(folder):
    """Yield a function that waits for a query's data, from the *.prom files in the folder."""
    exporter, server = free_address(), free_address()
    (folder / "alerts.yml").write_bytes(metrics.shipped("alerts.yml"))
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.dump(settings))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(text, seconds=90):
        address = f"http://{server}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError), direct.open(address, timeout=seconds) as answer:
                if result := json.load(answer)["data"]["result"]:
                    return result
            time.sleep(0.3)
        return []

    with contextlib.ExitStack() as running:
        for command in (
            [
                *(unpacked("prometheus-node-exporter"), f"--web.listen-address={exporter}"),
                *("--collector.disable-defaults", "--collector.textfile"),
                f"--collector.textfile.directory={folder}",
            ],
            [
                *(unpacked("prometheus"), f"--web.listen-address={server}"),
                *(f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"),
            ],
        ):
            running.enter_context(process.background(*command))
        yield query


def dashboard_queries():
    panels = json.loads(metrics.shipped("dashboard.json"))["panels"]
    texts = (target["expr"] for panel in panels for target in panel.get("targets", []))
    return [text.replace("$instance", ".*").replace("$__rate_interval", "1m") for text in texts]


def test_prometheus_answers_each_query_and_alerts_on_a_planted_fault(tmp_path, monkeypatch):
    """The patch, a volume and a container are stood in for by the text that they give.

    tests/kernel shows that a real kernel gives every metric that is used here.
    """
    names, counts = re.findall(r"(?m)^TcpExt: .*", (tcp.NET / "netstat").read_text())
    if "TCPCollapseSlice " not in f"{names} ":
        names, counts = f"{names} TCPCollapseSlice", f"{counts} 7"
    files = {"netstat": f"{names}\n{counts}\n", "sockstat": "TCP: mem 9\n", "protocols": PROTOCOLS}
    files |= {"net/ipv4/tcp_collapse_max_bytes": "0\n", "net/ipv4/tcp_mem": "1 2 3\n"}
    monkeypatch.setattr(tcp, "NET", plant(tmp_path / "proc", files))
    monkeypatch.setattr(tcp.live, "PROC_SYS", str(tcp.NET))
    monkeypatch.setattr(tcp.namespaces, "others", lambda: [tcp.namespaces.OWN])
    monkeypatch.setattr(metrics.volumes, "of_host", lambda: crypt_samples("a: 0 8 crypt \n"))
    plant(tcp.NET, {"vm/swappiness": "60\n"})
    monkeypatch.setattr(Target, "root", Root(tmp_path / "image"))

    def publish(line):
        plant(tmp_path / "image", {f"{ETC}/a.conf": f"vm.swappiness = 1\n{line}\n"})
        samples = [*metrics.collect(pytest.fail), *tcp.overflow_samples([], 0)]
        (tmp_path / "new").write_text(render(samples))
        (tmp_path / "new").replace(tmp_path / "nostall.prom")

    publish("")
    with prometheus(tmp_path) as query:
        assert query("node_textfile_scrape_error == 0 and on () rate(nostall_build_info[1m])")
        assert query('absent(ALERTS{alertstate="firing"})')
        publish("vm.swappiness = lots")
        alerts = query('ALERTS{alertstate="firing",code="rejected"}')
        assert [alert["metric"]["alertname"] for alert in alerts] == ["NostallSysctlFinding"]
        publish("net.ipv4.tcp_abc = 1")
        assert query('ALERTS{alertstate="firing",code="removed-key"}')
        queries = dashboard_queries()
        assert [text for text in queries if not query(text, 10)] == []
        print(len(queries), "queries returned data")
        # What the rules select, in the form in which the real programs give it.
        for selector in re.findall(
            r"\w+\{(?:file|le)=.*?\"\}", metrics.shipped("alerts.yml").decode()
        ):
            assert query(selector, 10), selector


def test_node_exporter_can_read_the_file_whatever_the_umask(tmp_path):
    out = tmp_path / "new/nostall.prom"
    command = [sys.executable, "-m", "nostall", "metrics", "--print=alerts.yml", "--out", out]
    subprocess.run(command, check=True, umask=0o077)
    assert [each.stat().st_mode & 0o777 for each in (out.parent, out)] == [0o755, 0o644]
