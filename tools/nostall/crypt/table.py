# SPDX-License-Identifier: GPL-2.0-only
"""A dm-crypt table line."""

from dataclasses import dataclass, field

from nostall.errors import NostallError

XTSPROXY_CIPHER = "capi:xts-aes-xtsproxy-plain64"
NO_WORKQUEUE = ("no_read_workqueue", "no_write_workqueue")


@dataclass(frozen=True)
class CryptTable:
    sectors: int
    cipher: str
    key: str = field(repr=False)
    device: str
    iv_offset: int = 0
    offset: int = 0
    options: tuple[str, ...] = ()
    start: int = 0

    @classmethod
    def parse(cls, text: str) -> "CryptTable":
        words = text.split()
        if len(words) < 8 or words[2] != "crypt" or len(text.strip().splitlines()) != 1:
            # The text holds a key, so it is not quoted.
            raise NostallError("the table is not a single dm-crypt target: name a crypt volume")
        start, sectors, _, cipher, key, iv_offset, device, offset, *rest = words
        offsets = int(iv_offset), int(offset)
        return cls(int(sectors), cipher, key, device, *offsets, tuple(rest[1:]), int(start))

    def line(self) -> str:
        """The text for dmsetup's standard input. It holds the key."""
        words = [self.start, self.sectors, "crypt", self.cipher, self.key]
        words += [self.iv_offset, self.device, self.offset]
        if self.options:
            # The kernel reads one counted list, and ignores whatever follows it.
            words += [len(self.options), *self.options]
        return " ".join(map(str, words)) + "\n"

    @property
    def sector_bytes(self) -> int:
        sizes = (each.removeprefix("sector_size:") for each in self.options)
        return next((int(size) for size in sizes if size.isdigit()), 512)

    @property
    def algorithm(self) -> str:
        """The name under which dm-crypt asks the kernel's crypto API for the cipher."""
        if self.cipher.startswith("capi:"):
            name, _, iv = self.cipher.removeprefix("capi:").rpartition("-")
            # The hash in essiv:sha3-256 has a dash of its own.
            if "-essiv:" in name:
                name, _, iv = self.cipher.removeprefix("capi:").partition("-essiv:")
                iv = f"essiv:{iv}"
            name = name or iv
        else:
            cipher, chain, iv = (*self.cipher.split("-", 2), "", "")[:3]
            chain = "cbc" if chain in ("", "plain") else chain
            name = f"{chain}({cipher.partition(':')[0]})"
        return f"essiv({name},{iv.partition(':')[2]})" if iv.startswith("essiv:") else name
