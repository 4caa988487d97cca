# SPDX-License-Identifier: GPL-2.0-only
"""One flavour's cached source tree and object files, and the steps that update them."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nostall import process
from nostall.files import cache_dir, write_atomically, write_if_changed
from nostall.kernel import kconfig
from nostall.kernel.patchset import Patch
from nostall.lab import config, source
from nostall.lab.tree import sync_source
from nostall.progress import run_step, say


def remove_tree(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)


def drop_unfinished_targets(objects: Path) -> None:
    """Delete what a killed make may have left half-written.

    Kbuild records `.NAME.cmd` after it has made NAME. A target newer than its record was being
    rewritten, and make would take it as up to date.
    """
    for record in objects.rglob(".*.cmd"):
        target = record.with_name(record.name[1:].removesuffix(".cmd"))
        if target.is_file() and target.stat().st_mtime_ns > record.stat().st_mtime_ns:
            target.unlink()


@dataclass(frozen=True)
class Workspace:
    root: Path
    # The configuration was not written for its source, and may name options that this lacks.
    foreign: bool = False
    # For make, where the kernel is not for this machine's architecture.
    architecture: tuple[str, ...] = ()

    @property
    def tree(self) -> Path:
        return self.root / "src"

    @property
    def originals(self) -> Path:
        return self.root / "originals"

    @property
    def objects(self) -> Path:
        return self.root / "obj"

    @property
    def own_modules(self) -> Path:
        return self.objects / "nostall"

    @property
    def log(self) -> Path:
        return self.root / "build.log"

    @property
    def own_source(self) -> Path | None:
        """What the last build was given with --source."""
        remembered = self.root / "source-path"
        chosen = os.fsdecode(remembered.read_bytes()) if remembered.exists() else ""
        return Path(chosen) if chosen else None

    def remember_source(self, path: Path | None) -> None:
        write_if_changed(self.root / "source-path", os.fsencode(path or ""))

    def prepare(
        self, path: Path, series: str, patches: Sequence[Patch], options: kconfig.Options
    ) -> None:
        """Bring the tree to that source with these patches, and configure it."""
        self.log.write_text("")
        self._use_source(path, series)
        sync_source(self.tree, self.originals, patches)
        self.configure(options)

    def _use_source(self, path: Path, series: str) -> None:
        stamp, identity = self.root / "source-identity", source.identity(path)
        if stamp.exists() and stamp.read_text() == identity:
            return
        incoming = self.root / "src.partial"
        remove_tree(incoming)
        try:
            source.unpack(path, series, incoming)
            # Kbuild refuses a separate object folder for a tree that was built in place.
            if (incoming / ".config").exists() or (incoming / "include/config").exists():
                run_step("Cleaning our copy", "make", "mrproper", log=self.log, cwd=incoming)
            stamp.unlink(missing_ok=True)
            # The new files may be older than the objects. ccache makes starting over cheap.
            for stale in (self.tree, self.originals, self.objects):
                remove_tree(stale)
            incoming.rename(self.tree)
        finally:
            remove_tree(incoming)
        write_atomically(stamp, identity.encode())

    def configure(self, options: kconfig.Options) -> None:
        wanted = kconfig.format_options(options).encode()
        request, stamp = self.objects / "wanted.config", self.objects / "accepted.config"
        if stamp.exists() and stamp.read_bytes() == wanted:
            return
        stamp.unlink(missing_ok=True)
        write_atomically(request, wanted)
        self.make("Configuring", f"KCONFIG_ALLCONFIG={request}", "allnoconfig")
        actual = kconfig.parse_options((self.objects / ".config").read_text())
        if not self.foreign:
            config.check_options(options, actual)
        elif lost := config.lost_options(options, actual):
            say(f"Going on without what this kernel does not take: {', '.join(lost)}")
        request.rename(stamp)

    def compile(
        self, module_files: list[Path], targets: Sequence[str] = ("bzImage", "modules")
    ) -> None:
        running = self.objects / "make-running"
        if running.exists():
            drop_unfinished_targets(self.objects)
        running.touch()
        self.make(f"Compiling the kernel (log: {self.log})", *targets)
        if module_files:
            self._compile_own_modules(module_files)
        running.unlink()

    def _compile_own_modules(self, module_files: list[Path]) -> None:
        for file in module_files:
            write_if_changed(self.own_modules / file.parent.name / file.name, file.read_bytes())
        folders = " ".join(sorted({f"{file.parent.name}/" for file in module_files}))
        write_if_changed(self.own_modules / "Kbuild", f"obj-m := {folders}\n".encode())
        self.make("Compiling our modules", f"M={self.own_modules}", "modules")

    def install(self, destination: Path) -> None:
        """Write `bzImage` and `lib/modules/RELEASE`: all that a guest needs."""
        release = (self.objects / "include/config/kernel.release").read_text().strip()
        modules = destination / "lib/modules" / release
        modules.mkdir(parents=True)
        shutil.copy(self.objects / "arch/x86/boot/bzImage", destination)
        for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(self.objects / name, modules)
        for folder in filter(Path.exists, (self.objects, self.own_modules)):
            for name in (folder / "modules.order").read_text().split():
                module = (folder / name).with_suffix(".ko")
                process.run("objcopy", "--strip-debug", module, modules / module.name)
        # bcc compiles against these.
        (modules / "build").symlink_to(self.objects)
        (modules / "source").symlink_to(self.tree)
        process.run("depmod", f"--basedir={destination}", release)

    def make(self, title: str, *arguments: str) -> None:
        run_step(
            title,
            *("make", f"--jobs={len(os.sched_getaffinity(0))}", f"O={self.objects}"),
            *("CC=ccache gcc", *self.architecture, *arguments),
            log=self.log,
            cwd=self.tree,
            env={
                "CCACHE_DIR": str(cache_dir() / "ccache"),
                "CCACHE_BASEDIR": str(self.root.parent),
                "CCACHE_NOHASHDIR": "1",
                # Otherwise each miss runs the preprocessor twice.
                "CCACHE_DEPEND": "1",
                "KBUILD_BUILD_USER": "nostall",
                "KBUILD_BUILD_HOST": "lab",
                # Variables given to an outer `make test` are not meant for the kernel.
                "MAKEFLAGS": "",
            },
        )
