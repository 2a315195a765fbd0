"""Models scored on the same rows and folds of a frame, and ranked within each group."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays.glm import find_family
from jaxreg.kernels.cross_validation import MEASURES, Loss
from jaxreg.kernels.families import Family
from jaxreg.kernels.status import FAILED
from jaxreg.selection.fold_data import Folded, fold_frame
from jaxreg.selection.folds import Scheme
from jaxreg.selection.models import BINOMIALS, GAUSSIAN, find_loss
from jaxreg.selection.validation import options
from jaxreg.selection.validation.candidates import Candidate, candidates, naming
from jaxreg.selection.validation.estimators import by_estimator
from jaxreg.selection.validation.penalised import by_penalty
from jaxreg.selection.validation.predictions import Predictions, by_regression
from jaxreg.selection.validation.scores import Scores
from jaxreg.tables.estimates import status_words
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.model import Estimator

_PER_MODEL = ("family", "link", "offset", "max_iter", "tol")


class Prepared(NamedTuple):
    candidate: Candidate
    folded: Folded
    estimator: Estimator


@contextlib.contextmanager
def _named(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if candidate.name == candidate.formula:
            raise
        raise naming(candidate.name, error) from error


def _common_family(models: Sequence[Candidate], family: Any, loss: Any) -> Family:
    """The family of the loss, which is one for all models."""
    if family is not None:
        return find_family(family)
    families = list(dict.fromkeys(model.family for model in models if model.family))
    if len(families) > 1 and loss == "deviance":
        raise ValueError(
            f"the models have the families {', '.join(found.name for found in families)}; pass "
            'family= to choose the deviance that scores them all, or loss="mse"'
        )
    return next((f for f in families if f in BINOMIALS), (*families, GAUSSIAN)[0])


def _on_shared_rows(
    models: Sequence[Candidate], table: Frame, scheme: Scheme, family: Family, **shared: Any
) -> list[Prepared]:
    """A row that one model cannot use is left out of all."""

    def prepare(model: Candidate, missing: np.ndarray | None) -> Prepared:
        # Only the regressions take their options from the estimator.
        names = _PER_MODEL if model.method in ("ols", "glm") else ("offset",)
        own = {name: model.options.get(name) for name in names}
        own["family"] = model.family or family
        with _named(model):
            found = fold_frame(model.formula, table, scheme, missing=missing, **shared, **own)
        return Prepared(model, *found)

    alone = [prepare(model, None) for model in models]
    users = np.zeros(len(table), int)
    for each in alone:
        users[each.folded.data.rows.positions()] += 1
    missing = (users > 0) & (users < len(models))
    complete = np.count_nonzero(users == len(models))
    prepared = [
        each if each.folded.data.segments.rows == complete else prepare(each.candidate, missing)
        for each in alone
    ]
    first, *others = prepared
    for other in others:
        if not np.array_equal(first.folded.data.y, other.folded.data.y):
            raise ValueError(
                f"models {first.candidate.name!r} and {other.candidate.name!r} have different "
                'responses, so their losses cannot be compared. For a log, try "link": "log"'
            )
    return prepared


def _predict(prepared: Prepared, loss: Loss) -> Predictions:
    model, folded, estimator = prepared
    with _named(model):
        if options.is_estimator(model.method):
            counts_errors = loss.measure is MEASURES["error_rate"]
            return by_estimator(
                folded, model.method, model.options.get("columns"), not counts_errors
            )
        if model.method in ("ols", "glm"):
            return by_regression(folded, estimator)
        return by_penalty(folded, estimator, model.method, model.options)


def _table(names: list[str], folded: Folded, scores: Scores) -> Any:
    loss, error = scores.means()
    order = np.argsort(loss, axis=1, kind="stable")
    difference, difference_error = scores.less(order[:, 0]).means()
    better = (loss[:, None, :] < loss[:, :, None]).sum(axis=-1)
    numbers: Mapping[str, np.ndarray] = {
        "rank": np.where(np.isnan(loss), np.nan, 1 + better),
        "loss": loss,
        "std_error": error,
        "difference": difference,
        "difference_se": difference_error,
    }
    status = np.take_along_axis(scores.status, order, axis=1)
    return folded.data.grouping.table(
        {
            "model": Text(order, names),
            **{name: np.take_along_axis(values, order, axis=1) for name, values in numbers.items()},
            "nobs": folded.data.segments.sizes[:, None],
            "status": status_words(status),
            "ok": status & FAILED == 0,
        }
    )


def on_frame(
    models: Any, frame: Any, scheme: Scheme, loss: Any, formula: str | None, **shared: Any
) -> Any:
    per_model = {name: shared.pop(name) for name in _PER_MODEL}
    found = candidates(models, formula, **per_model)
    family = _common_family(found, per_model["family"], loss)
    measure = find_loss(loss, family)
    prepared = _on_shared_rows(found, Frame(frame), scheme, family, **shared)
    scores, notes = [], []
    for each in prepared:
        predictions = _predict(each, measure)
        scores.append(Scores.of(each.folded, predictions, measure, each.estimator.engine))
        if predictions.note:
            notes.append(f"In {each.candidate.name!r}: {predictions.note}")
    together = Scores.joined(scores)
    options.warn_of_failures(together.status, notes)
    return _table([model.name for model in found], prepared[0].folded, together)
