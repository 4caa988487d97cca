# SPDX-License-Identifier: GPL-2.0-only
"""Each command's input. A case fills a folder, given how many times the usual size is wanted."""

import contextlib
import json
import multiprocessing
import random
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from nostall import process
from nostall.files import data_dir
from nostall.kernel import state
from nostall.kernel.folders import DEFAULT_SERIES, SUBSYSTEMS
from nostall.lab import source
from nostall.lab.series import excerpts
from nostall.sysctl import keys
from nostall.sysctl.audit import auditing
from nostall.sysctl.files.root import Root
from nostall.sysctl.host.facts import Target
from nostall.sysctl.keys import names, values
from nostall_bench.flows import scale
from nostall_bench.net.network import namespace


class Run(NamedTuple):
    size: str
    words: str
    # A pattern that the output has only if the command did its whole job.
    proof: str


Case = Callable[[Path, int], contextlib.AbstractContextManager[Run]]

_FAULTS = (
    "net.core.somaxconn = {}",
    "net.ipv4.tcp_key{} = 1",
    "net.ipv4.conf.*.key{} = 1",
    "net.ipv4.conf.eth{}.send_redirects = 0",
)
_MISTYPED = tuple(
    form.format("net.ipv4.conf.eth{}.log_martians")
    for form in ("{}: 1", "sysctl -w {}=1", '{} = "1"', "{} = 1 # why", "{} = 1")
)


def as_it_is(words: str, proof: str) -> Case:
    return lambda _folder, _times: contextlib.nullcontext(Run("", words, proof))


def _image(folder: Path, lines: list[str]) -> Root:
    (files := folder / "image/etc/sysctl.d").mkdir(parents=True, exist_ok=True)
    (files / "50-local.conf").write_text("".join(f"{line}\n" for line in lines))
    return Root(folder / "image")


def _numbered(forms: tuple[str, ...], count: int) -> list[str]:
    return [forms[number % len(forms)].format(number) for number in range(count)]


@contextlib.contextmanager
def audit(folder: Path, times: int) -> Iterator[Run]:
    _image(folder, _numbered(_FAULTS, lines := 80 * times))
    yield Run(f"{lines:,} lines", "sysctl audit --root image --kernel 6.12", r"tcp_key1\b")


@contextlib.contextmanager
def fix(folder: Path, times: int) -> Iterator[Run]:
    _image(folder, _numbered(_MISTYPED, lines := 80 * times))
    words = "sysctl fix --dry-run --root image --kernel 6.12"
    yield Run(f"{lines:,} lines", words, rf"eth{lines - 2}\.log_martians")


@contextlib.contextmanager
def summary(folder: Path, times: int) -> Iterator[Run]:
    """Real audits of ten roles with 100 keys. One host in ten then gets an odd value."""
    rng, hosts, roles = random.Random(1), 100 * times, []
    lines = [
        f"{names.dotted(path)} = {key.default}"
        for path, key in keys.table(keys.ASSUMED).items()
        if key.default and key.type in values.NUMBER_TYPES and "*" not in path
    ][:100]
    for _ in range(10):
        image = _image(folder, [*lines, *(f"{line}K" for line in rng.sample(lines, 3))])
        roles.append(auditing.audit(Target(image, "6.12")).as_json())
    for number in range(hosts):
        document = rng.choice(roles) | {"host": f"host{number}"}
        if number % 10 == 0:
            odd = {rng.choice(list(document["settings"])): {"next_boot": str(number)}}
            document["settings"] = document["settings"] | odd
        (folder / f"{number}.json").write_text(json.dumps(document, indent=2))
    yield Run(f"{hosts:,} hosts", "sysctl summary .", f"\n{hosts} hosts: ")


@contextlib.contextmanager
def patch(folder: Path, times: int) -> Iterator[Run]:
    """Only the files that the patches touch are read, so those are what grows."""
    shutil.copytree(excerpts.of(source.debian_tarball(DEFAULT_SERIES)), tree := folder / "linux")
    files = [tree / name for each in SUBSYSTEMS for name in state.paths(each)]
    size = 0
    for file in set(filter(Path.exists, files)):
        text = file.read_bytes()
        size += file.write_bytes(text + text.replace(b"\n", b" \n") * (times - 1))
    yield Run(f"{size / 1e6:.1f} MB", "kernel patch linux", "tcp: applied\ndm-crypt: applied")


@contextlib.contextmanager
def report(folder: Path, times: int) -> Iterator[Run]:
    result = json.loads((data_dir() / "tests/unit/results/tcp-format-1.json").read_text())
    result["runs"] *= times
    (folder / "result.json").write_text(json.dumps(result, indent=1))
    yield Run(f"{len(result['runs'])} runs", "report result.json", "Raw samples: ")


def package(config: Path) -> Case:
    """All but the compiler's work. The first run unpacks the source, and is not counted."""
    tarball = source.debian_tarball(DEFAULT_SERIES)
    words = f"kernel package --dry-run --source {tarball} --config .config"

    @contextlib.contextmanager
    def case(folder: Path, _times: int) -> Iterator[Run]:
        options = Path(shutil.copy(config, folder / ".config")).read_text().count("CONFIG_")
        yield Run(f"{options:,} options", words, "The modules are signed with")

    return case


def among_sockets(command: str) -> Case:
    @contextlib.contextmanager
    def case(_folder: Path, times: int) -> Iterator[Run]:
        process.run("ip", "link", "set", "lo", "up")
        for _ in range(times - len(multiprocessing.active_children())):
            scale.start_holder()
        sockets = scale.SOCKETS_PER_PROCESS * times
        yield Run(f"{sockets:,} sockets", f"{command} --json", r'"flows": \[\s+\{')

    return case


@contextlib.contextmanager
def metrics(_folder: Path, times: int) -> Iterator[Run]:
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(namespace(str(number))) for number in range(10 * times)]
        yield Run(f"{len(made)} namespaces", "metrics", f'netns="{made[-1].name}"')


@contextlib.contextmanager
def trial(_folder: Path, times: int) -> Iterator[Run]:
    words = f"try vm.swappiness=7 --json --rounds {6 * times} -- true"
    yield Run(f"{6 * times} rounds", words, '"verdict": ')


# These take no input that this machine can be given without changing it.
ON_THIS_HOST = {
    "--version": as_it_is("--version", "nostall, version"),
    "doctor": as_it_is("doctor --json", '"findings": '),
    "flows": as_it_is("flows --json", '"flows": '),
    "metrics": as_it_is("metrics", 'collector="sysctl"} 1'),
}
ON_FILES: dict[str, Case] = {
    "sysctl audit": audit,
    "sysctl fix": fix,
    "sysctl summary": summary,
    "kernel patch": patch,
    "report": report,
}
IN_A_GUEST: dict[str, Case] = {
    "try": trial,
    "metrics": metrics,
    "flows": among_sockets("flows"),
    "doctor": among_sockets("doctor"),
}
