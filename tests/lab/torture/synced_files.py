# SPDX-License-Identifier: GPL-2.0-only
"""The guest's side of the power cut. Arguments: a seed, and `write` or `read`."""

import itertools
import os
import random
import sys
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import disks
from nostall.crypt import drivers, mapper
from nostall.process import run


def content(seed, file):
    choose = random.Random(f"{seed} {file}")
    return choose.randbytes(choose.randint(1, choose.choice([4000, 4000, 60_000, 300_000])))


def opened(name):
    disks.cryptsetup("open", run("losetup", "--find", "--show", name).strip(), name)
    Path("/run", name).mkdir()
    return f"/dev/mapper/{name}", f"/run/{name}"


def write_for_ever(seed, folder):
    directory = os.open(folder, os.O_RDONLY)
    for number in itertools.count():
        file = Path(folder, str(number))
        with file.open("wb") as output:
            output.write(content(seed, file))
            output.flush()
            os.fsync(output.fileno())
        os.fsync(directory)
        os.write(1, f"{file}\n".encode())


def write(seed):
    folders = []
    for name, (make, _) in disks.FILE_SYSTEMS.items():
        node, folder = opened(name)
        mapper.set_inline(name, True)
        run(*make, node)
        run("mount", node, folder)
        assert mapper.path_counts(name)["inline"]
        folders.append(folder)
    pool = ThreadPoolExecutor(len(folders))
    writers = [pool.submit(write_for_ever, seed, folder) for folder in folders]
    (failed, *_), _ = wait(writers, return_when=FIRST_EXCEPTION)
    print(failed.exception(), file=sys.stderr, flush=True)
    os._exit(1)


def read(seed):
    volumes = {name: opened(name) for name in disks.FILE_SYSTEMS}
    for name, (node, folder) in volumes.items():
        assert mapper.inline_status(name).on is None, "this kernel is patched"
        run("mount", node, folder)
    files = Path("synced").read_text().splitlines()
    for file in files:
        assert Path(file).read_bytes() == content(seed, file), file
    for name, (node, folder) in volumes.items():
        run("umount", folder)
        run(*disks.FILE_SYSTEMS[name][1], node)
    print(f"{len(files)} files are whole")


if __name__ == "__main__":
    run("modprobe", "loop")
    drivers.load_the_cpus_own()
    {"write": write, "read": read}[sys.argv[2]](sys.argv[1])
