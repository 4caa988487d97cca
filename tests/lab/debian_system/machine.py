# SPDX-License-Identifier: GPL-2.0-only
"""The system on disks, with its root encrypted, and booted through OVMF, shim and GRUB."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from debian_system.root import BOOT_LOADERS, Shell
from nostall import process
from nostall.process import run

OVMF = Path("/usr/share/OVMF")
UUID = "6e6f7374-616c-4c00-8000-726f6f740000"
PASSPHRASE = "of a disk that is cached between runs"
PATIENCE_SECONDS = 3600
# For an initramfs that was made in the chroot, where initramfs-tools cannot see the root volume.
ROOT_VOLUME = "cryptopts=source=/dev/vdc,target=root,luks"
# The kernel's packages keep these links.
GRUB = f"""
search --file --set=root /vmlinuz
linux /vmlinuz root=/dev/mapper/root rw console=ttyS0 panic=-1 quiet {{}} \
rd.luks.name={UUID}=root rd.emergency=poweroff
initrd /initrd.img
boot
"""
AGENT = """[Service]
Environment=DEBIAN_FRONTEND=noninteractive
ExecStart=/usr/bin/python3 /opt/agent.py
"""


@dataclass(frozen=True)
class Guest(Shell):
    port: socket.socket
    console: Path
    qemu: subprocess.Popen

    def attempt(self, script):
        self.port.sendall(f"{json.dumps(script)}\n".encode())
        answer = self.port.makefile().readline()
        assert answer, f"the guest ended:\n{self.shown()[-4000:]}"
        return subprocess.CompletedProcess(script, *json.loads(answer))

    def shown(self):
        return self.console.read_text(errors="replace")

    def wait_for(self, text):
        """On the console."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in self.shown():
            assert self.qemu.poll() is None, self.shown()[-4000:]
            assert time.monotonic() < deadline, self.shown()[-4000:]
            time.sleep(1)

    def end(self, command):
        self.port.sendall(f"{json.dumps(command)}\n".encode())
        self.qemu.wait(PATIENCE_SECONDS)


@dataclass(frozen=True)
class Disks:
    folder: Path
    boot_loaders: Path

    @classmethod
    def of(cls, root, folder):
        """Made as plain files: this machine opens no block device."""
        add_agent(root)
        folder.mkdir()
        plain, encrypted = folder / "plain", folder / "root"
        run("mkfs.ext4", "-q", "-d", root.folder / "boot", folder / "boot", "400M")
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=0", "-d", root.folder, plain, "2500M")
        run("truncate", "--size=2502M", encrypted)
        # qemu-img would time its key derivation, which fails on a fast CPU.
        run(
            *("cryptsetup", "luksFormat", "--batch-mode", "--type=luks1", f"--uuid={UUID}"),
            *("--pbkdf-force-iterations=1000", "--key-file=-", encrypted),
            stdin=PASSPHRASE,
        )
        run(
            *("qemu-img", "convert", "-n", "--object", "secret,id=key,file=/dev/stdin", plain),
            *("--target-image-opts", f"driver=luks,key-secret=key,file.filename={encrypted}"),
            stdin=PASSPHRASE,
        )
        plain.unlink()
        return cls(folder, root.folder / BOOT_LOADERS)

    def _make_efi_partition(self, arguments):
        (disk := self.folder / "efi").unlink(missing_ok=True)
        (script := self.folder / "grub.cfg").write_text(GRUB.format(arguments))
        run("mkfs.fat", "-C", disk, 32768)
        run("mmd", "-i", disk, "EFI", "EFI/BOOT", "EFI/debian")
        for file, name in (
            (self.boot_loaders / "shim/shimx64.efi.signed", "BOOT/BOOTX64.EFI"),
            (self.boot_loaders / "grub/x86_64-efi-signed/grubx64.efi.signed", "BOOT/grubx64.efi"),
            (script, "debian/grub.cfg"),
        ):
            run("mcopy", "-i", disk, file, f"::EFI/{name}")

    @contextlib.contextmanager
    def booted(self, secure_boot=False, enrolled=None, arguments=ROOT_VOLUME):
        self._make_efi_partition(arguments)
        options = ["-no-reboot", *firmware(self.folder, secure_boot, enrolled)]
        for name in ("efi", "boot", "root"):
            options += drive(self.folder / name, "raw")
        with running(self.folder, options) as guest:
            guest.run("udevadm settle")
            yield guest
            guest.end("poweroff")


def add_agent(root):
    root.write("opt/agent.py", Path(__file__).with_name("agent.py").read_text())
    root.write("etc/systemd/system/agent.service", AGENT)
    root.run("systemctl add-wants multi-user.target agent.service")


def drive(file, kind, *properties, serial="none"):
    described = ",".join([f"if=none,id={file.name},format={kind},file={file}", *properties])
    return "-drive", described, "-device", f"virtio-blk-pci,drive={file.name},serial={serial}"


def firmware(folder, secure_boot, enrolled):
    kind, variables = ".ms" if secure_boot else "", folder / "variables"
    shutil.copyfile(OVMF / f"OVMF_VARS_4M{kind}.fd", variables)
    if enrolled:
        enrol = sys.executable, "-m", "virt.firmware.vars", "--add-mok", UUID, enrolled
        run(*enrol, "--input", variables, "--output", variables)
    return (
        *("-machine", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={OVMF}/OVMF_CODE_4M{kind}.fd"),
        *("-drive", f"if=pflash,format=raw,file={variables}"),
    )


@contextlib.contextmanager
def running(folder, options):
    """It has no network. The passphrase is typed at the console, and nothing else is."""
    (console, its_console), (port, its_port) = socket.socketpair(), socket.socketpair()
    command = [
        *("qemu-system-x86_64", "-nodefaults", "-no-user-config"),
        *("-display", "none", "-accel", "tcg", "-cpu", "max", "-m", "2048"),
        *("-chardev", f"socket,id=console,fd={its_console.fileno()}"),
        *("-chardev", f"socket,id=agent,fd={its_port.fileno()}"),
        *("-serial", "chardev:console", *options),
        *("-device", "virtio-serial-pci", "-device", "virtio-rng-pci"),
        *("-device", "virtserialport,chardev=agent,name=agent"),
    ]
    descriptors = its_console.fileno(), its_port.fileno()
    with console, port, process.background(*command, pass_fds=descriptors) as qemu:
        its_console.close()
        its_port.close()
        port.settimeout(PATIENCE_SECONDS)
        guest = Guest(port, folder / "console", qemu)
        guest.console.write_bytes(b"")
        threading.Thread(target=_attend, args=(console, guest.console), daemon=True).start()
        yield guest


def _attend(console, log):
    heard = b""
    with log.open("wb", buffering=0) as output, contextlib.suppress(OSError):
        while chunk := console.recv(4096):
            output.write(chunk)
            heard += chunk
            if b"Please unlock disk" in heard or b"Please enter passphrase" in heard:
                heard = b""
                # A prompt can come before its terminal has stopped echoing.
                threading.Timer(5, _type_passphrase, [console]).start()


def _type_passphrase(console):
    with contextlib.suppress(OSError):  # a test may have ended the guest at the prompt
        console.sendall(f"{PASSPHRASE}\n".encode())
