"""Time jaxreg beside its peers, check that they agree, print a table and draw a chart."""

import argparse
import dataclasses
import multiprocessing
import os
import platform
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

from benchmarks import report
from benchmarks.measure import measure
from benchmarks.workloads import WORKLOADS


def shape(text: str) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in text.lower().split("x"))
    if len(sizes) != 3 or min(sizes) < 1:
        raise ValueError(text)
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default"
    )
    parser.add_argument(
        "--shape",
        type=shape,
        help="MEMBERSxROWSxCOLUMNS, such as 5000x50x3; for mixed models MEMBERSxGROUPSxROWS",
    )
    parser.add_argument("--scale", type=int, default=1, help="multiply the number of members")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu", help="where jaxreg runs")
    parser.add_argument("--seconds", type=float, default=5, help="timing for each workload")
    parser.add_argument(
        "--chart", type=Path, default=Path("benchmark.png"), help="the file to draw"
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")

    # Some machines pin OpenBLAS to a slow kernel, which would flatter jaxreg.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    versions = f"Python {platform.python_version()}, JAX {version('jax')}, NumPy {version('numpy')}"
    caption = (
        f"float64 on {options.device}, {os.cpu_count()} {platform.machine()} cores, {versions}"
    )
    print(f"{caption}. Times are medians for one fit.\n\n{report.HEADER}", flush=True)

    results = []
    for name in options.workloads or WORKLOADS:
        members, rows, columns = options.shape or WORKLOADS[name].shape
        members = 1 if name in ("long", "formula") else members * options.scale
        workload = dataclasses.replace(WORKLOADS[name], shape=(members, rows, columns))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                results.append(
                    process.submit(measure, workload, options.device, options.seconds).result()
                )
            except ValueError as error:
                parser.exit(1, f"{name}: {error}\n")
        print(report.row(results[-1]), flush=True)
    report.draw_chart(results, caption, options.chart)
    print(f"\nChart: {options.chart}")


if __name__ == "__main__":
    main()
