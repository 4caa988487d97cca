# SPDX-License-Identifier: GPL-2.0-only
"""The system's files: made by debootstrap, and changed in a chroot."""

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from nostall.files import cache_dir
from nostall.lab.apt import source_line
from nostall.process import run

REPOSITORY = Path(__file__).parents[3]
GENERATORS = {
    "bookworm": "initramfs-tools cryptsetup-initramfs",
    "trixie": "dracut systemd-cryptsetup",
}
PACKAGES = "systemd-sysv udev kmod cryptsetup e2fsprogs python3 zstd mokutil"
BOOT_LOADERS = "opt/boot-loaders/usr/lib"
MODULES = "virtio_pci virtio_blk ext4 crc32c dm_crypt xts ecb aesni_intel"
# What the guest has no use for would only slow each copy, and depmod.
UNUSED = (
    "/usr/share/doc",
    "/usr/share/locale",
    "*/kernel/sound",
    *(f"*/kernel/drivers/{name}" for name in ("gpu", "iio", "infiniband", "media", "net", "scsi")),
    *(f"*/kernel/drivers/{name}" for name in ("staging", "usb", "comedi", "hwmon")),
)
FILES = {
    "usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
    "etc/dpkg/dpkg.cfg.d/lab": "force-unsafe-io\n"
    + "".join(f"path-exclude={folder}/*\n" for folder in UNUSED),
    "etc/apt/apt.conf.d/lab": 'APT::Install-Recommends "false";\nAPT::Get::Assume-Yes "true";\n',
    "etc/kernel-img.conf": "link_in_boot = yes\n",
    "etc/fstab": "/dev/mapper/root / ext4 defaults 0 0\n/dev/vdb /boot ext4 defaults 0 0\n",
    "etc/crypttab": "root /dev/vdc none luks\n",
    # A chroot cannot look at the guest's hardware.
    "etc/initramfs-tools/conf.d/lab": "MODULES=list\nRESUME=none\n",
    "usr/share/initramfs-tools/modules.d/lab": MODULES.replace(" ", "\n") + "\n",
    "etc/dracut.conf.d/lab.conf": f'hostonly=no\ndrivers+=" {MODULES} "\n'
    'add_dracutmodules+=" crypt "\n',
}
# Nothing in the chroot can reach this machine's devices, or write its sysctls.
ENTER = """
mount -t proc -o ro proc "$0/proc"
mount -t tmpfs dev "$0/dev"
for name in null zero random urandom; do
    touch "$0/dev/$name" && mount --bind "/dev/$name" "$0/dev/$name"
done
ln -s /proc/self/fd "$0/dev/fd"
exec chroot "$0" /bin/sh -ec "$1"
"""
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
    "DEBIAN_FRONTEND": "noninteractive",
    "HOME": "/root",
}


@dataclass(frozen=True)
class Kernel:
    release: str
    version: str

    @property
    def packages(self):
        return f"linux-image-{self.release} linux-headers-{self.release}"


def printed_commands(text):
    return re.findall(r"(?m)^ {2,}((?:apt-get|mkdir|openssl|mokutil|rm|nostall|/usr/\S+) .*)", text)


class Shell:
    """`attempt` runs a script as root. Its standard error is in `stdout` too."""

    def run(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"{script}\n{done.stdout}"
        return done.stdout


@dataclass(frozen=True)
class Root(Shell):
    folder: Path

    def attempt(self, script):
        return subprocess.run(
            [
                "unshare",
                "--mount",
                "--pid",
                "--kill-child",
                "sh",
                "-ec",
                ENTER,
                self.folder,
                script,
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=ENVIRONMENT,
        )

    def write(self, name, text):
        (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)

    def copy(self, folder):
        run("cp", "--archive", "--reflink=auto", self.folder, folder)
        return Root(folder)

    def install_nostall(self, commit, scratch):
        """Its Debian package, built from the clone's history. Returns what apt said."""
        (source := scratch / commit / "nostall").mkdir(parents=True)
        run("sh", "-c", 'git archive "$0" | tar -xC "$1"', commit, source, cwd=REPOSITORY)
        settings = {"PATH": "/usr/bin:/usr/sbin", "MAKEFLAGS": ""}
        run("dpkg-buildpackage", "--build=all", "--no-sign", cwd=source, env=settings)
        shutil.copy(next(source.parent.glob("nostall_*.deb")), self.folder / "srv/nostall.deb")
        return self.run("apt-get reinstall /srv/nostall.deb")

    def kernels(self):
        """Those whose source the archive offers, oldest first."""
        listing = self.run("apt-cache show linux-image-amd64")
        found = re.findall(r"(?m)^Depends: linux-image-(\S+) \(= (\S+)\)", listing)
        return sorted(
            {Kernel(*each) for each in found},
            key=lambda kernel: [int(part) for part in re.findall(r"\d+", kernel.version)],
        )


def base(suite):
    """With no kernel yet."""
    return bootstrapped(
        suite,
        FILES,
        f"""apt-get install {PACKAGES} {GENERATORS[suite]} gcc make
        cd /var/tmp && apt-get download shim-signed grub-efi-amd64-signed
        for package in *.deb; do dpkg-deb --extract "$package" /opt/boot-loaders; done
        rm *.deb""",
    )


def bootstrapped(suite, files, script):
    """It is cached, and must not be changed."""
    recipe = hashlib.sha256(repr((files, script)).encode()).hexdigest()
    finished = cache_dir() / "systems" / f"{suite}-{recipe[:12]}"
    if finished.exists():
        return Root(finished)
    root = Root(finished.with_suffix(".partial"))
    shutil.rmtree(root.folder, ignore_errors=True)
    root.folder.mkdir(parents=True)
    lines = [source_line(suite), source_line(f"{suite}-security")]
    mirror = lines[0].split()[-3]
    debootstrap = "debootstrap", "--variant=minbase", suite, root.folder, mirror
    run("unshare", "--mount", "--pid", "--fork", *debootstrap)
    (root.folder / "etc/apt/sources.list").write_text("".join(lines))
    root.write("etc/apt/apt.conf.d/host", run("apt-config", "dump", "Acquire::http"))
    shutil.copyfile("/etc/hosts", root.folder / "etc/hosts")
    for name, text in files.items():
        root.write(name, text)
    root.run(f"apt-get update\n{script}\napt-get clean")
    root.folder.rename(finished)
    return Root(finished)
