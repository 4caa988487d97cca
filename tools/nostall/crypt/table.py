# SPDX-License-Identifier: GPL-2.0-only
"""A dm-crypt table line."""

from dataclasses import dataclass, field, replace

from nostall.errors import NostallError

XTSPROXY_CIPHER = "capi:xts-aes-xtsproxy-plain64"


@dataclass(frozen=True)
class CryptTable:
    sectors: int
    cipher: str
    key: str = field(repr=False)
    device: str
    iv_offset: int = 0
    offset: int = 0
    options: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "CryptTable":
        match text.split():
            case ["0", sectors, "crypt", cipher, key, iv_offset, device, offset, *rest] if (
                len(text.strip().splitlines()) == 1
            ):
                options = tuple(rest[1:])
                return cls(int(sectors), cipher, key, device, int(iv_offset), int(offset), options)
        # The text holds a key, so it is not quoted.
        raise NostallError("the table is not a single dm-crypt target: name a crypt volume")

    def line(self) -> str:
        """The text for dmsetup's standard input. It holds the key."""
        words = [0, self.sectors, "crypt", self.cipher, self.key]
        words += [self.iv_offset, self.device, self.offset]
        if self.options:
            # The kernel reads one counted list, and ignores whatever follows it.
            words += [len(self.options), *self.options]
        return " ".join(map(str, words)) + "\n"

    def inline_with_xtsproxy(self) -> "CryptTable":
        if self.cipher not in ("aes-xts-plain64", "capi:xts(aes)-plain64", XTSPROXY_CIPHER):
            raise NostallError(
                f"xtsproxy cannot stand in for {self.cipher}: use force_inline without it"
            )
        options = tuple(dict.fromkeys((*self.options, "force_inline")))
        return replace(self, cipher=XTSPROXY_CIPHER, options=options)
