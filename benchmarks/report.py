"""The benchmark's table and chart."""

from pathlib import Path

from benchmarks.measure import Measurement

HEADER = (
    "| Workload | Shape | jaxreg, µs | Fastest peer, µs | Ratio | Target | First call, s "
    "| Peak, MB | Other peers, µs |\n|---|---|--:|---|--:|--:|--:|--:|---|"
)


def _microseconds(seconds: float) -> str:
    value = seconds * 1e6
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _shape(result: Measurement) -> str:
    return " × ".join(f"{size:,}" for size in result.workload.shape)


def row(result: Measurement) -> str:
    ranked = sorted(result.peers, key=result.peers.__getitem__)
    fastest, *others = (f"{name} {_microseconds(result.peers[name])}" for name in ranked)
    others += [f"{name} {_microseconds(seconds)}" for name, seconds in result.context.items()]
    target = result.workload.target
    cells = (
        result.workload.title,
        _shape(result),
        _microseconds(result.per_fit),
        fastest,
        f"{result.ratio:.2f}",
        f"{target:g}" + ("" if result.ratio >= target else ", missed"),
        f"{result.first_call:.1f}",
        f"{result.peak_bytes / 1e6:,.0f}",
        ", ".join(others),
    )
    return f"| {' | '.join(cells)} |"


def draw_chart(results: list[Measurement], caption: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.5 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    rows, ratios = range(len(results)), [result.ratio for result in results]
    targets = [result.workload.target for result in results]
    colours = [
        "#2b6cb0" if ratio >= target else "#dd8a2e"
        for ratio, target in zip(ratios, targets, strict=True)
    ]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
    axes.plot(targets, rows, "k|", markersize=15, label="target (orange bars miss it)")
    for position, result in enumerate(results):
        end = 1.07 * max(result.ratio, result.workload.target, 1)
        axes.text(
            end, position, f"{result.ratio:.1f}× {result.fastest_peer}", va="center", fontsize=9
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(0.8, 0.9 * min(ratios)), 16 * max(ratios + targets)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(rows, [f"{result.workload.title}, {_shape(result)}" for result in results])
    axes.invert_yaxis()
    axes.set_xlabel(f"jaxreg's speed over that of the fastest peer\n{caption}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", frameon=False)
    figure.savefig(path, dpi=110, bbox_inches="tight")
