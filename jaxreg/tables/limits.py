"""Refusing a design that no one could mean, before any of it is built."""

from jaxreg.arrays.checks import MAX_COLUMNS
from jaxreg.arrays.lmm import MAX_RANDOM_EFFECTS
from jaxreg.batch.ragged import Segments
from jaxreg.tables.design import Design
from jaxreg.tables.formula import label

# Both are 8 GB of float64: all groups' covariance factors, and the largest group's design.
MAX_ELEMENTS = 1 << 30
# A saturated table may have a row for each level, but seldom this many.
_FEW_LEVELS = 20
_IDENTIFIER_ADVICE = (
    "If it names units, use by= or (1 | ...); if it holds numbers or dates, convert it"
)


def _widest(design: Design) -> str:
    block, _ = max(design.spans, key=lambda found: found[1].stop - found[1].start)
    counts = [
        f"{key.text} has {len(factor.levels.labels):,} levels"
        for key, factor in design.categoricals.items()
        if key in block.term
    ]
    return f"{' and '.join(counts)}. {_IDENTIFIER_ADVICE}" if counts else label(block.term)


def check_fixed(design: Design, segments: Segments, max_columns: int | None = None) -> None:
    """A method with its own `max_columns` keeps no p × p matrix for each group."""
    p, longest, most = design.width, int(segments.sizes.max()), max_columns or MAX_COLUMNS
    if p == 0:
        raise ValueError("the formula gives no columns to fit")
    if p > most:
        raise ValueError(
            f"the formula gives {p:,} columns, and the limit is {most:,}: {_widest(design)}"
        )
    for count, what in ((len(segments) * (1 if max_columns else p), "groups"), (longest, "rows")):
        if count * p > MAX_ELEMENTS:
            number = len(segments) if what == "groups" else longest
            raise ValueError(
                f"{p:,} columns for {number:,} {what} need more than 8 GB: {_widest(design)}"
            )
    for key, factor in design.categoricals.items():
        factor.check(key.text)
        levels = len(factor.levels.labels)
        # A paired design has a level for every two rows.
        if levels > _FEW_LEVELS and 3 * factor.presence(segments).sum() > 2 * segments.rows:
            within = " of a group" * (len(segments) > 1)
            raise ValueError(
                f"{key.text} has {levels:,} levels, one for nearly every row{within}, so it "
                f"cannot be a factor. {_IDENTIFIER_ADVICE}"
            )


def check_random(design: Design) -> None:
    for key, factor in design.categoricals.items():
        factor.check(key.text)
    if not 0 < design.width <= MAX_RANDOM_EFFECTS:
        terms = " + ".join(label(term) for term in design.terms)
        raise ValueError(
            f"the random effects {terms} give {design.width:,} columns; "
            f"they must give 1 to {MAX_RANDOM_EFFECTS}"
        )
