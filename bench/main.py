"""Measures the broker against its rivals. Progress goes to stderr, and a Markdown table to stdout."""

import argparse
import os
import platform
import re
import sys
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path

import publish
import report
import results
from measure import SCALE, BenchError, Workload, psql
from rounds import extension_versions, prepare_wal_files, progress, run_workload
from suite import WORKLOADS


def describe_conditions(rounds: int) -> str:
    model = re.search(
        r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"), re.MULTILINE
    )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = extension_versions()
    extensions = (f"{name} {versions.get(name, 'not installed')}" for name in ("pgmq", "pgq"))
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB. "
        f"PostgreSQL {psql('SHOW server_version', 'postgres').split()[0]}, {', '.join(extensions)}. "
        f"Medians of {rounds} rounds{'' if SCALE == 1 else f' at {SCALE:g} of the full size'}."
    )


def parse_arguments() -> tuple[list[Workload], int]:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--resume", action="store_true", help="pass over workloads that have a saved result")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"or a pattern: {', '.join(WORKLOADS)}")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    chosen: dict[str, Workload] = {}
    for pattern in arguments.names or ["*"]:
        if not (matches := {name: WORKLOADS[name] for name in WORKLOADS if fnmatch(name, pattern)}):
            parser.error(f"no workload {pattern}: choose from {', '.join(WORKLOADS)}")
        chosen |= matches
    return [w for w in chosen.values() if not (arguments.resume and results.load(w))], arguments.rounds


def main() -> int:
    workloads, rounds = parse_arguments()
    conditions = describe_conditions(rounds)
    prepare_wal_files()

    measured, failed, start = [], [], time.monotonic()
    for index, workload in enumerate(workloads):
        minutes, seconds = divmod(int(time.monotonic() - start), 60)
        progress(f"[{index + 1}/{len(workloads)} {minutes}:{seconds:02}] {workload.name}", end="\n")
        results.path_of(workload).unlink(missing_ok=True)
        try:
            measured.append(
                results.Result(workload, workload.title, conditions, run_workload(workload, rounds))
            )
            results.save(measured[-1])
        except Exception as error:
            reason = error if isinstance(error, BenchError) else traceback.format_exc()
            progress(f"\n{workload.name}: {reason}", end="\n")
            failed.append(workload.name)

    if measured:
        page = results.DIRECTORY / publish.PAGE.name
        publish.write(page)
        print(f"\n{conditions}\n\n{report.summary(measured)}\n\nEvery saved result is in {page}.")
    if failed:
        print(f"\nNot measured, because of the errors above: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
