#!/usr/bin/env python3
"""Sets the journal's hits beside those of diskcache. Needs `pip install diskcache`.

diskcache is timed on `get` alone, with its keys made beforehand. The journal is timed on whole
tasks: opening the file, hashing each request, the lookup, and reading the reply.
"""

import hashlib
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

import diskcache


def diskcache_hits(make_cache, count):
    keys = [hashlib.sha256(f"Sum up document {n}.".encode()).hexdigest() for n in range(count)]
    with tempfile.TemporaryDirectory() as folder, make_cache(folder) as cache:
        with cache.transact():
            for key in keys:
                cache.set(key, {"text": key.ljust(1500, ".")})
        rates = []
        for _ in range(5):
            began = time.perf_counter()
            for key in keys:
                assert len(cache.get(key)["text"]) == 1500
            rates.append(count / (time.perf_counter() - began))
    return statistics.median(rates)


def journal_hits(count):
    command = ["cargo", "bench", "--quiet", "--bench", "journal", "--", "hits", str(count)]
    rates = subprocess.check_output(command, cwd=pathlib.Path(__file__).parent).split()
    return dict(zip(["model tasks", "journaled tasks"], map(float, rates)))


caches = {
    "Cache": lambda folder: diskcache.Cache(folder, size_limit=1 << 40),
    "FanoutCache": lambda folder: diskcache.FanoutCache(folder, shards=16, size_limit=1 << 40),
}
for count in map(int, sys.argv[1:] or [5_000, 100_000]):
    ours = journal_hits(count)
    theirs = {name: diskcache_hits(make_cache, count) for name, make_cache in caches.items()}
    for name, rate in {**theirs, **ours}.items():
        ratio = f", {rate / max(theirs.values()):.1f}x (goal 2x)" if name in ours else ""
        print(f"{count} entries, {name}: {rate:.0f} hits/s{ratio}")
