"""Seeded mutations of valid files: each must give a result or a clean error, and print nothing.

python -m fuzz.mutate [COUNT [FIRST]]    by default 10,000, each under 2 GB and 10 seconds
"""

import faulthandler
import os
import random
import resource
import sys
import tempfile
import time
import traceback
from collections import Counter

from fuzz.seeds import seeds
from fuzz.targets import exercise, target_of, unwrap

MEMORY_BYTES, SECONDS = 2 * 10**9, 10
_EDGES = (0, 1, 2, 0x7F, 0xFF, 0x7FFF, 0xFFFF, 100_000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_WORDS = (b"-1", b"0", b"1e999", b"99999999999", b"nan", b"[", b"{", b'"', b"\n", b"true", b"null")


def mutation(number):
    """The seed's name and the changed bytes. The same number always gives the same."""
    rng, names = random.Random(number), sorted(seeds())
    name = names[number % len(names)]
    data = bytearray(unwrap(seeds()[name]) if rng.random() < 0.5 else seeds()[name])
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = int(len(data) * rng.random() ** 2)  # headers come first
        match rng.randrange(7):
            case 0:
                del data[rng.randint(0, len(data)) :]
            case 1:
                del data[at : at + rng.randint(1, 16)]
            case 2:
                data[at:at] = data[at : at + rng.randint(1, 64)]
            case 3:
                width, order = rng.choice((1, 2, 4)), rng.choice(("little", "big"))
                data[at : at + width] = (rng.choice(_EDGES) % 256**width).to_bytes(width, order)
            case 4:
                data[at : at + rng.randint(0, 4)] = rng.choice(_WORDS)
            case _:
                data[at : at + 1] = bytes(
                    byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]
                )
    return name, bytes(data)


def main(count=10_000, first=0):
    seeds()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    outcomes, slowest = Counter(), 0.0
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as printed,
        open(os.dup(2), "w", buffering=1) as log,
    ):
        faulthandler.enable(log)
        for descriptor in (1, 2):
            os.dup2(printed.fileno(), descriptor)
        for number in range(first, first + count):
            name, data = mutation(number)
            faulthandler.dump_traceback_later(SECONDS, exit=True, file=log)
            start, size = time.perf_counter(), printed.seek(0, os.SEEK_END)
            try:
                read = exercise(target_of(name), data, folder)
                sys.stdout.flush()
                said = os.pread(printed.fileno(), 200, size)
                assert not said, f"a library printed {said!r}"
                outcomes["results" if read else "clean errors"] += 1
            except Exception:
                outcomes["faults"] += 1
                print(f"mutation {number}, of {name}: {traceback.format_exc(-3)}", file=log)
            slowest = max(slowest, time.perf_counter() - start)
        faulthandler.cancel_dump_traceback_later()
        summary = ", ".join(f"{outcomes[k]:,} {k}" for k in ("results", "clean errors", "faults"))
        print(f"{len(seeds())} seeds: {summary}. The slowest took {slowest:.2f} s.", file=log)
    return int(outcomes["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
