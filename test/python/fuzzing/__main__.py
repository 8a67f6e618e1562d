"""Compares random programs with eager PyTorch, and shrinks those that differ."""

import argparse
import collections
import functools
import gc
import logging
import multiprocessing
import os
import signal
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import guard_pages
import torch

from .comparison import Verdict, fails_like, in_eager, judge, random_program
from .program import Input, Program, Settings
from .shrinking import shrink

_FORK = multiprocessing.get_context("fork")
#: A process checks this many programs, as Dynamo keeps something of each.
_BATCH = 200
_SECONDS_FOR_EACH = 120


def _isolated(work, items):
    """`work(item)` for each item, in a child process, so that a crash or a hang is a verdict."""

    def serve(sender, rest):
        for item in rest:
            signal.alarm(_SECONDS_FOR_EACH)
            sender.send(work(item))

    results = []
    while len(results) < len(items):
        receiver, sender = _FORK.Pipe(duplex=False)
        child = _FORK.Process(target=serve, args=(sender, items[len(results) :]))
        child.start()
        sender.close()
        try:
            while True:
                results.append(receiver.recv())
        except EOFError:
            child.join()
        if child.exitcode:
            results.append(Verdict("wrong", f"died with status {child.exitcode}"))
    return results


def _report(seed, verdict, options):
    (program,) = _isolated(lambda seed: random_program(seed)[0], [seed])
    still_fails = functools.partial(fails_like, verdict)
    if options.shrinks and verdict.detail.startswith("died"):
        program = shrink(program, lambda smaller: _isolated(still_fails, [smaller]) == [verdict])
    elif options.shrinks:
        (smaller,) = _isolated(lambda whole: shrink(whole, still_fails), [program])
        program = program if isinstance(smaller, Verdict) else smaller
    return f"Program {seed}: {verdict.detail}\n{program}\n"


def _check(seeds, options):
    verdicts = _isolated(lambda seed: judge(*random_program(seed)), seeds)
    for seed, verdict in zip(seeds, verdicts, strict=True):
        if verdict.kind == "wrong":
            print(_report(seed, verdict, options), flush=True)
            if options.stop:
                break
    return collections.Counter(verdict.kind for verdict in verdicts)


def _warm_up():
    """Imports what each child would. It starts no threads, which a fork would lose."""
    torch.set_num_threads(1)
    # Dynamo flushes the CPU's caches to time its guards, which would be a sixth of the run.
    torch._dynamo.guards.profile_guard_manager = lambda *_: 0
    source = "def program(x):\n    return x.flatten().clamp(0, 1).var(),\n"
    program = Program(
        source, ({"x": Input((4, 3), torch.float32, requires_grad=True)},), Settings(dynamic=True)
    )
    judge(program, in_eager(program))
    gc.freeze()
    gc.set_threshold(50_000)


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--programs", type=int, default=2000, help="how many to check")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first one")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many at once")
    parser.add_argument(
        "--no-shrink", dest="shrinks", action="store_false", help="print them whole"
    )
    parser.add_argument("--stop", action="store_true", help="after the first that differs")
    parser.add_argument("--guard-pages", choices=guard_pages.SIDES, help="fault past that side")
    options = parser.parse_args()
    if options.guard_pages:
        guard_pages.install(options.guard_pages)
    warnings.simplefilter("ignore")
    logging.disable()
    _warm_up()

    seeds = range(options.first, options.first + options.programs)
    step = _BATCH // 10 if options.stop else _BATCH
    batches = [seeds[start : start + step] for start in range(0, len(seeds), step)]
    counts = collections.Counter()
    with ProcessPoolExecutor(options.jobs, _FORK) as pool:
        for found in pool.map(functools.partial(_check, options=options), batches):
            counts += found
            print(f"{counts.total()} programs: {dict(sorted(counts.items()))}", flush=True)
            if options.stop and counts["wrong"]:
                pool.shutdown(cancel_futures=True)
                break
    gc.unfreeze()
    return int(counts["wrong"] > 0)


sys.exit(main())
