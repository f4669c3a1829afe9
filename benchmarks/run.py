"""Run dpmbias beside its peers on one thread, and print the ratios as Markdown.

    pip install ".[benchmark]" && python benchmarks/run.py DATA [SUITE...]

DATA holds the datasets that docs/performance.md lists. Use an idle machine.
"""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

from _timing import Comparison

SUITES = ("detection", "training", "solver", "sift", "alignment", "sharing", "loading")
REPORTS = ("vector_paths", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of datasets")
    parser.add_argument("suites", nargs="*", help=f"some of: {', '.join(SUITES + REPORTS)}")
    arguments = parser.parse_args()
    chosen = arguments.suites or SUITES + REPORTS
    if unknown := set(chosen) - {*SUITES, *REPORTS}:
        parser.error(f"no such suite: {', '.join(unknown)}")
    if not (arguments.data / "voc2007").is_dir():
        parser.error(f"{arguments.data} has no voc2007 folder")

    use_one_thread()
    from dpmbias.features import vector_path

    print(f"CPU: {cpu_name()}. Vector path: {vector_path()}.")
    if suites := [name for name in chosen if name in SUITES]:
        print("\n| work | peer | ours | theirs | ratio | floor | work done |\n" + "|---" * 7 + "|")
    for name in suites:
        for comparison in importlib.import_module(name).run(arguments.data):
            print(row(comparison), flush=True)
    for name in (name for name in chosen if name in REPORTS):
        print()
        importlib.import_module(name).report(arguments.data)


def use_one_thread() -> None:
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
    import cv2

    if not hasattr(cv2, "HOGDescriptor"):
        raise SystemExit('this OpenCV has no HOGDescriptor: pip install ".[benchmark]"')
    cv2.setNumThreads(1)
    cv2.ocl.setUseOpenCL(False)


def cpu_name() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    found = [re.search(rf"^{key}\s*: (.+)", text, re.M) for key in ("model name", "cpu family")]
    if all(found):
        return f"{found[0][1]} (family {found[1][1]}), {os.cpu_count()} cores"
    return platform.processor() or platform.machine()


def row(comparison: Comparison) -> str:
    floor = comparison.floor
    verdict = "" if floor is None else f"{floor:g}×{'' if comparison.ratio >= floor else ' MISSED'}"
    times = [
        f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
        for seconds in (comparison.ours_seconds, comparison.peer_seconds)
    ]
    cells = [comparison.work, comparison.peer, *times, f"{comparison.ratio:.1f}×", verdict]
    return f"| {' | '.join([*cells, comparison.work_done])} |"


if __name__ == "__main__":
    main()
