# SPDX-License-Identifier: GPL-2.0-only
"""A server as Debian's installer leaves it: an EFI partition, /boot, and LVM on LUKS2.

It installs itself in a guest, so its GRUB and its initramfs are made by Debian's own tools.
"""

import contextlib
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from debian_system import machine
from debian_system import root as roots
from nostall.process import run

CERTIFICATE = "var/lib/dkms/mok.pub"
# What the guest has no use for, of Debian's kernels. Ours are installed whole.
_UNUSED = (
    "net",
    *(f"drivers/{name}" for name in ("infiniband", "net", "scsi", "target", "nvme", "xen")),
    *(f"fs/{name}" for name in ("btrfs", "xfs", "nfs", "nfsd", "smb", "ceph")),
)
# With addresses that repeat, QEMU translates each program once, not at every start.
ARGUMENTS = "console=ttyS0 norandmaps mitigations=off cryptomgr.notests"
FILES = {
    **{name: roots.FILES[name] for name in ("usr/sbin/policy-rc.d", "etc/apt/apt.conf.d/lab")},
    "etc/dpkg/dpkg.cfg.d/lab": "force-unsafe-io\npath-exclude=/usr/share/doc/*\n"
    "path-exclude=/usr/share/locale/*\n"
    + "".join(f"path-exclude=*-amd64/kernel/{name}/*\n" for name in _UNUSED),
    "etc/initramfs-tools/conf.d/lab": "MODULES=list\nRESUME=none\nCOMPRESSLEVEL=1\n",
    "usr/share/initramfs-tools/modules.d/lab": "virtio_pci\nvirtio_blk\n",
    "etc/default/grub.d/lab.cfg": "GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\n"
    f'GRUB_CMDLINE_LINUX="{ARGUMENTS}"\nGRUB_DISABLE_RECOVERY=true\n',
}
# The two latest cloud kernels: the older is installed, and the newer waits in /srv.
BOOTSTRAP = f"""
apt-get install systemd-sysv udev kmod cryptsetup-initramfs initramfs-tools lvm2 e2fsprogs \
    dosfstools fdisk iproute2 python3 zstd openssl mokutil sbsigntool grub-efi-amd64 \
    grub-efi-amd64-signed shim-signed
set -- $(apt-cache pkgnames linux-image-6.12. | grep 'deb12-cloud-amd64$' | sort -V | tail -n 2)
apt-get install "$1"
cd /srv && apt-get download "$2"
mkdir /var/lib/dkms
openssl req -new -x509 -nodes -days 36500 -newkey rsa:2048 -outform DER -subj /CN=owner \
    -keyout /var/lib/dkms/mok.key -out /{CERTIFICATE}
rm -r /var/lib/apt/lists/* /etc/apt/sources.list
"""
# vda is the running system, vdb its untouched image, and vdc the server's disk.
INSTALL = f"""
printf 'label: gpt\\n,64M,U\\n,300M\\n,\\n' | sfdisk --quiet /dev/vdc && udevadm settle
printf '{machine.PASSPHRASE}' >/run/key
cryptsetup luksFormat -q --type luks2 --pbkdf pbkdf2 --pbkdf-force-iterations 1000 \
    /dev/vdc3 /run/key
cryptsetup open --key-file /run/key /dev/vdc3 crypt
vgcreate server /dev/mapper/crypt && lvcreate --name root --extents 100%FREE server
dd if=/dev/vdb of=/dev/server/root bs=4M iflag=direct oflag=direct
mount /dev/server/root /mnt && resize2fs /dev/server/root
mkfs.ext4 -q /dev/vdc2 && mkfs.fat /dev/vdc1
mv /mnt/boot /mnt/boot.old && mkdir /mnt/boot && mount /dev/vdc2 /mnt/boot
mv /mnt/boot.old/* /mnt/boot && rmdir /mnt/boot.old
mkdir -p /mnt/boot/efi && mount /dev/vdc1 /mnt/boot/efi
uuid() {{ blkid --probe --match-tag UUID --output value "$1"; }}
echo "crypt UUID=$(uuid /dev/vdc3) none luks" >/mnt/etc/crypttab
cat >/mnt/etc/fstab <<END
/dev/mapper/server-root / ext4 defaults 0 0
UUID=$(uuid /dev/vdc2) /boot ext4 defaults 0 0
UUID=$(uuid /dev/vdc1) /boot/efi vfat defaults 0 0
END
for name in dev proc sys run; do mount --bind /$name /mnt/$name; done
chroot /mnt sh -ec 'update-initramfs -u
    grub-install --target=x86_64-efi --uefi-secure-boot --no-nvram --force-extra-removable
    update-grub'
umount /mnt/boot/efi /mnt/boot && sync
"""


@dataclass(frozen=True)
class Server:
    files: Path
    disk: Path

    @property
    def release(self):
        return next(self.files.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")

    @property
    def newer_release(self):
        return next(self.files.glob("srv/*.deb")).name.split("_")[0].removeprefix("linux-image-")

    def copy(self, folder):
        """This one must not change while the copy is in use."""
        folder.mkdir(exist_ok=True)
        run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", self.disk, folder / "disk")
        return Server(self.files, folder / "disk")

    @contextlib.contextmanager
    def started(self, *properties, enrolled=True, stick=None, serial="none", more=()):
        """Under Secure Boot. Where the machine would restart, QEMU ends."""
        folder = self.disk.parent
        options = [
            *("-no-reboot", *more),
            *machine.firmware(folder, True, self.files / CERTIFICATE if enrolled else None),
            *machine.drive(self.disk, "qcow2", *properties, serial=serial),
            *(machine.drive(stick, "raw", "readonly=on") if stick else ()),
        ]
        with machine.running(folder, options) as guest:
            yield guest


def installed():
    """It is cached, and must not be changed."""
    root = roots.bootstrapped("bookworm", FILES, BOOTSTRAP)
    recipe = hashlib.sha256(INSTALL.encode()).hexdigest()[:12]
    server = Server(root.folder, root.folder.with_name(f"{root.folder.name}-{recipe}.qcow2"))
    if not server.disk.exists():
        scratch = server.disk.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        _install(root.copy(scratch / "root"), server.release, scratch)
        (scratch / "disk").rename(server.disk)
        shutil.rmtree(scratch)
    return server


def _install(root, release, scratch):
    machine.add_agent(root)
    root.run("systemctl mask getty.target timers.target ldconfig e2scrub_reap lvm2-monitor")
    run("mkfs.ext4", "-q", "-d", root.folder, scratch / "live", "640M")
    shutil.copyfile(scratch / "live", scratch / "image")
    run("qemu-img", "create", "-f", "qcow2", scratch / "disk", "3G")
    options = [
        *("-no-reboot", "-kernel", root.folder / f"boot/vmlinuz-{release}"),
        *("-initrd", root.folder / f"boot/initrd.img-{release}"),
        *("-append", f"root=/dev/vda rw panic=-1 quiet {ARGUMENTS}"),
        *machine.drive(scratch / "live", "raw"),
        *machine.drive(scratch / "image", "raw"),
        *machine.drive(scratch / "disk", "qcow2"),
    ]
    with machine.running(scratch, options) as guest:
        guest.run(INSTALL)
        guest.end("poweroff")
