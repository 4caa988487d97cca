# SPDX-License-Identifier: GPL-2.0-only
"""What a guest looks like, as a record and as QEMU's arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nostall.errors import NostallError

CLOCKS = ("wall", "instructions")


@dataclass(frozen=True)
class Machine:
    clock: str = "wall"
    cpus: int = 2
    memory_mib: int = 4096
    aes: bool = True
    one_thread: bool = False

    def __post_init__(self) -> None:
        if self.clock == "instructions" and self.cpus != 1:
            raise NostallError(
                "the instruction clock has one CPU: drop --cpus, or use --clock wall"
            )

    @classmethod
    def for_clock(cls, clock: str, cpus: int | None = None, *, aes: bool = True) -> "Machine":
        return cls(clock, cpus or (1 if clock == "instructions" else 2), aes=aes)


@dataclass(frozen=True)
class Boot:
    """The host's side of one boot."""

    image: Path
    initramfs: Path
    console: Path
    shared_workdir: Path | None
    distribution_kernel: bool


def _escape(path: Path) -> str:
    return str(path).replace(",", ",,")


def qemu_command(machine: Machine, accel: str, boot: Boot, ports: Mapping[str, int]) -> list[str]:
    """`ports` maps the name of each virtio serial port to the socket behind it."""
    cpu = "host" if accel == "kvm" else "max"
    # A distribution's kernel has static keys, which QEMU 7.2 cannot rewrite while another of its
    # threads runs them.
    if accel == "tcg" and (machine.one_thread or boot.distribution_kernel):
        accel += ",thread=single"
    # The debug flavour fuzzes each cipher as it loads; emulated, the default 100 rounds crawl.
    kernel_arguments = "console=ttyS0 panic=-1 oops=panic cryptomgr.fuzz_iterations=3"
    # On a busy host the timer can miss the few ticks that the kernel gives it, which is a panic.
    kernel_arguments += " no_timer_check"
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"),
        *("-display", "none", "-accel", accel),
        # The default machine routes interrupts with an ACPI loop that takes minutes under KASAN.
        *("-machine", "q35"),
        *("-smp", str(machine.cpus), "-m", str(machine.memory_mib)),
        *("-kernel", str(boot.image), "-initrd", str(boot.initramfs)),
        *("-chardev", f"file,id=console,path={_escape(boot.console)}"),
        *("-serial", "chardev:console", "-device", "virtio-serial-pci"),
    ]
    if machine.clock == "instructions":
        # One instruction is one nanosecond. With ERMS, a copy would cost one for each byte.
        command += ["-icount", "shift=0,sleep=off"]
        cpu += ",-erms"
        # Idle time is skipped, so a wait for the host's disk can look like minutes.
        kernel_arguments += " sysctl.kernel.hung_task_timeout_secs=0"
    else:
        kernel_arguments += " sysctl.kernel.hung_task_panic=1"
    if not machine.aes:
        cpu += ",-aes,-vaes"
    command += ["-cpu", cpu, "-append", kernel_arguments]

    share = "local,security_model=none,multidevs=remap"
    command += ["-virtfs", f"{share},mount_tag=root,path=/,readonly=on"]
    if boot.shared_workdir:
        # -virtfs splits its argument again, and so cannot take a comma in the path.
        command += ["-fsdev", f"{share},id=workdir,path={_escape(boot.shared_workdir)}"]
        command += ["-device", "virtio-9p-pci,fsdev=workdir,mount_tag=workdir"]
    for name, descriptor in ports.items():
        command += ["-chardev", f"socket,id={name},fd={descriptor}"]
        command += ["-device", f"virtserialport,chardev={name},name={name}"]
    return command
