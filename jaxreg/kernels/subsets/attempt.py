"""A search on one dataset, and the fit of the model that it selects."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxreg.kernels import generalised, linear
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import inverse_root
from jaxreg.kernels.least_squares import Factor
from jaxreg.kernels.products import diagonal
from jaxreg.kernels.results.selection import SelectedGLMFit, SelectedOLSFit, unknown
from jaxreg.kernels.sandwich import Errors, standard_errors
from jaxreg.kernels.status import NO_ESTIMATES, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping
from jaxreg.kernels.subsets import exhaustive
from jaxreg.kernels.subsets.generalised import MAX_ITER, Generalised
from jaxreg.kernels.subsets.linear import LeastSquares, Reduced
from jaxreg.kernels.subsets.problem import Data, Problem, prepare
from jaxreg.kernels.subsets.scores import Criterion, Scorer, in_blocks
from jaxreg.kernels.subsets.search import Choice, search
from jaxreg.kernels.subsets.terms import Rule


def _criterion(problem: Problem, rule: Rule, scorer: Scorer) -> Criterion:
    nobs, variance = problem.rows.nobs, None
    if rule.criterion == "formula" and isinstance(scorer.fitter, LeastSquares):
        cp = problem.settings.uses("cp")
        full = scorer.alone(~problem.empty & cp)
        # A constant y has no variance to explain, and its fit says so.
        null = jnp.maximum(scorer.fitter.null_variance(), jnp.finfo(nobs.dtype).tiny)
        variance = jnp.where(cp, blank(full.rank >= nobs, full.deviance / (nobs - full.rank)), null)
    return Criterion(rule, problem.settings, nobs, variance)


def _choose(problem: Problem, rule: Rule, reduced: Reduced | None) -> Choice:
    terms = rule.terms
    fitter = Generalised(problem, rule) if rule.family else LeastSquares(problem, terms, reduced)
    scorer = Scorer(fitter, problem, rule)
    criterion = _criterion(problem, rule, scorer)
    if not rule.exhaustive:
        doomed = jnp.array(False) if reduced is None else ~reduced.accurate
        return search(problem, scorer, criterion, doomed)
    if isinstance(fitter, LeastSquares) and rule.splitter is None:
        scores = fitter.scores(scorer.known, *exhaustive.tree(scorer.known, terms))
    else:
        models = exhaustive.members(terms, exhaustive.all_subsets(terms))
        scores = in_blocks(scorer.alone, models, 16 * problem.data.X.size)
    return exhaustive.best(problem, criterion, scores, aliasing=reduced is None)


def _quick_fit(problem: Problem, reduced: Reduced, chosen: Bool[Array, " p"]) -> Any:
    both = chosen[:, None] & chosen
    identity = jnp.eye(len(chosen), dtype=reduced.gram.dtype)
    whitener = jnp.where(both, inverse_root(jnp.where(both, reduced.gram, identity)), 0)
    factor = Factor(whitener, diagonal(reduced.gram), ~chosen, None)
    fit, _ = linear.attempt_shared(
        linear.Factorised(problem.rows, problem.design, factor),
        problem.data.y,
        None,
        errors=Errors(),
        weighted=False,
        one_pass=False,
    )
    # Accurate cross-products cannot overflow, and the guard against that is slow in a batch.
    sigma = jnp.sqrt(fit.deviance / (problem.rows.nobs - fit.rank))
    return dataclasses.replace(fit, se=sigma * standard_errors(fit.whitener, Effort.CLEAN))


def _careful_fit(problem: Problem, rule: Rule, chosen: Bool[Array, " p"]) -> Any:
    """The estimator itself, on the search's rows, with the other columns 0."""
    (X, y, _, offset, *_), weights, p = problem.data, problem.rows.weights, len(chosen)
    room = rule.terms.most_columns(rule.largest)
    places: Any = jnp.argsort(~chosen, stable=True)[:room] if room < p else slice(None)
    X = jnp.where(chosen[places], X[:, places], 0)
    options: dict[str, Any] = {"errors": Errors(), "effort": Effort.CAREFUL}
    if rule.family is None or rule.link is None:
        fit: Any = linear.attempt(X, y, weights, None, **options)[0]
    else:
        options |= {"family": rule.family, "link": rule.link}
        stop = Stopping.of(MAX_ITER, None, X.dtype)
        fit = generalised.attempt(X, y, weights, offset, None, stop=stop, **options)[0]
    if room == p:
        return fit
    zeros = jnp.zeros(p, X.dtype)
    return dataclasses.replace(
        fit,
        coef=zeros.at[places].set(fit.coef),
        se=zeros.at[places].set(fit.se),
        whitener=jnp.zeros((p, p), X.dtype).at[jnp.ix_(places, places)].set(fit.whitener),
    )


def _report(fit: Any, problem: Problem, rule: Rule, choice: Choice, chosen: Array) -> Any:
    """A column that was not chosen is not aliased: its coefficient is fixed at 0."""
    status = fit.status & ~int(Status.RANK_DEFICIENT | Status.NO_DATA) | choice.status
    status |= flag(Status.RANK_DEFICIENT, fit.rank < chosen.sum())
    status = merge(problem.rows.status, status)
    unusable, failed = status & UNUSABLE_DATA != 0, status & NO_ESTIMATES != 0
    selected = choice.selected & ~unusable
    fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
    fields |= {
        "coef": blank(failed, jnp.where(chosen, fit.coef, 0)),
        "se": blank(failed | (choice.status != 0), jnp.where(chosen, fit.se, 0)),
        "deviance": blank(unusable, fit.deviance),
        "status": status,
        "weighted": problem.data.weights is not None,
    }
    if rule.family is None:
        fields["null_deviance"] = blank(unusable, fit.null_deviance)
    else:
        fields["loglik"] = blank(unusable, fit.loglik)
    path = jax.tree.map(lambda x: jnp.where(unusable, unknown(x), x), choice.path)
    return (SelectedOLSFit if rule.family is None else SelectedGLMFit)(
        **fields,
        selected=selected,
        entry=jnp.where(selected, choice.entry, -1),
        redundant=choice.redundant & ~unusable,
        empty=problem.empty,
        path=path,
    )


def attempt(*arrays: Any, rule: Rule, effort: Effort) -> tuple[Any, Int[Array, ""]]:
    """`arrays` are the fields of `Data`. GLMs and cross-validation have only the careful effort.

    Derivatives are those of the selected model's fit, with the selection held fixed.
    """
    problem = prepare(Data(*arrays), rule, effort)
    fixed = lax.stop_gradient(problem)
    reduced = None if effort is Effort.CAREFUL else Reduced.of(fixed, effort)
    choice = _choose(fixed, rule, reduced)
    chosen = rule.terms.columns(choice.selected)
    if reduced is None:
        fit = _careful_fit(problem, rule, chosen)
        return _report(fit, problem, rule, choice, chosen), jnp.int8(0)
    fit = _report(_quick_fit(problem, reduced, chosen), problem, rule, choice, chosen)
    return fit, still_needed(effort, trusted=reduced.accurate, clean=reduced.clean)


def careful(*arrays: Any, rule: Rule) -> Any:
    return attempt(*arrays, rule=rule, effort=Effort.CAREFUL)[0]
