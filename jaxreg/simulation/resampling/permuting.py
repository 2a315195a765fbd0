"""`jaxreg.permutation_test`: decide what is shuffled, and run it."""

import os
from typing import Any

from jaxreg.arrays import checks
from jaxreg.simulation.resampling import running
from jaxreg.simulation.resampling.dataset import Dataset, check_numbers
from jaxreg.simulation.resampling.regression import Regression
from jaxreg.simulation.resampling.results import PermutationTest
from jaxreg.simulation.resampling.terms import plan, tested_columns
from jaxreg.simulation.resampling.units import Shuffler
from jaxreg.tables.result import TableFit


def _shuffler(data: Any, shuffle: Any, cluster: Any, within: Any) -> Shuffler:
    dataset, codes = Dataset.of(data), {}
    for option, given in (("cluster", cluster), ("within", within)):
        if given is not None:
            codes[option], held = dataset.labels(option, given)
            text = [k for k in held if dataset.leaves[k].dtype.kind not in "biuf"]
            dataset = dataset.holding(codes[option], text)
    check_numbers(dataset.data)
    if shuffle is None and len(dataset.leaves) > 1:
        raise ValueError("shuffle= must give the keys or positions of the parts of data to shuffle")
    parts = shuffle if isinstance(shuffle, list | tuple) else [shuffle]
    moved = [0] if shuffle is None else [k for p in parts for k in dataset.part("shuffle", p)]
    if not moved or len(set(moved)) == len(dataset.leaves) > 1:
        raise ValueError("shuffle must name some parts of data, and leave the others in place")
    return Shuffler.of(dataset, moved, codes.get("cluster"), codes.get("within"))


def permutation_test(
    method: Any,
    data: Any,
    *,
    shuffle: Any = None,
    within: Any = None,
    cluster: Any = None,
    alternative: str = "two-sided",
    terms: Any = None,
    replicates: int = 10_000,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    chunk_size: int | None = None,
    device: Any = None,
    progress: bool = True,
) -> PermutationTest:
    """Compare a statistic with its values when part of the data is shuffled.

    The statistic is the estimate, over its standard error if the method gives one. For a method
    that gives only p-values it is the p-value, and smaller is more extreme.

    Args:
        method: a function of the data, as in `simulate`, or a result of `jaxreg.fit`.
        data: any pytree of arrays with rows first; or for a table fit, the term to test.
        shuffle: the key or position of the part to shuffle, or a list of parts that move together.
        within: strata that nothing leaves: labels, the part with them, or a table fit's column.
        cluster: in the same forms, clusters that are exchanged whole.
        alternative: "two-sided" (by absolute value), "greater" or "less".
        terms: the terms' names.

    The other options are as in `simulate`.

    >>> data = {"y": [1.0, 2, 3, 7, 8, 9], "treated": [-1, -1, -1, 1, 1, 1]}
    >>> test = permutation_test(lambda d: d["y"] @ d["treated"], data, shuffle="treated")
    >>> test.p_value.round(1)  # 2 of the 20 splits
    array([0.1])
    """
    checks.choice("alternative", alternative, ("two-sided", "greater", "less"))
    frame, sided = None, alternative != "two-sided"
    if isinstance(method, TableFit):
        if shuffle is not None:
            raise ValueError("shuffle= does not apply to a table fit: the term decides it")
        model, frame = Regression.of_table(method), method.model.data.frame
        columns = tested_columns(model, data)
        if sided and len(columns) > 1:
            raise ValueError(f"{data} has {len(columns)} columns, so its test has no direction")
        method, shuffler = plan(model, columns, cluster, within)
        terms = [data] if terms is None else terms
    elif callable(method):
        shuffler = _shuffler(data, shuffle, cluster, within)
    else:
        raise TypeError(
            "method must be a function of the data or a result of jaxreg.fit; "
            f"got {type(method).__name__}"
        )
    observed = running.original(method, shuffler.dataset.data)
    if sided and observed.p_values:
        raise ValueError("alternative= does not apply to a method that gives only p-values")
    names = running.term_names(terms, range(len(observed.values)))
    found = running.replicated(
        shuffler.draw,
        method,
        replicates=replicates,
        seed=seed,
        checkpoint=checkpoint,
        executor=executor,
        chunk_size=chunk_size,
        device=device,
        progress=progress,
    )
    result = PermutationTest(names, observed.values[:, 0], found, frame, alternative)
    result._warn()
    return result
