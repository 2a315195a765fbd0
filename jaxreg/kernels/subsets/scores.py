"""What is known of a model that has been fitted, and the criteria that follow from it."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import jax.scipy.special as jsp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.folds import mean_and_error
from jaxreg.kernels.subsets.problem import Problem, Split
from jaxreg.kernels.subsets.terms import Rule, Settings
from jaxreg.kernels.tails import f_tail

_ELEMENTS_AT_ONCE = 1 << 20


class Scores(NamedTuple):
    """Of one model, or of one for each term."""

    deviance: Float[Array, "..."]
    rank: Int[Array, "..."]
    misfit: Float[Array, "..."] | None
    """−2 × the log-likelihood."""
    converged: Bool[Array, "..."]
    error: Float[Array, "..."] | None = None
    """The mean deviance of held-out rows."""


class Fitter(Protocol):
    """Fits models to one split. `known` is what it computes once, and `state` what it updates."""

    def begin(self, split: Split) -> tuple[Any, Any]:
        """`known` and the first `state`."""

    def around(self, known: Any, state: Any, model: Array, open_: Array) -> tuple[Any, Scores]:
        """The new state, and the scores with each term toggled, followed by the model's own.

        Only the rank need be right for a term that is not `open_`.
        """

    def alone(self, known: Any, state: Any, model: Array) -> Scores:
        """One model's scores."""


def in_blocks(function: Callable[[Any], Any], items: Any, elements: int) -> Any:
    """`function` of each item, for as many at once as memory suits if each needs `elements`."""
    count = len(jax.tree.leaves(items)[0])
    blocks = math.ceil(count / max(1, _ELEMENTS_AT_ONCE // elements))
    if blocks == 1:
        return jax.vmap(function)(items)
    # Equal blocks, filled out with repeats, since a remainder would be compiled separately.
    places = jnp.arange(blocks * math.ceil(count / blocks)).reshape(blocks, -1) % count
    found = lax.map(jax.vmap(function), jax.tree.map(lambda x: x[places], items))
    return jax.tree.map(lambda x: x.reshape(places.size, *x.shape[2:])[:count], found)


class Scorer:
    """A fitter on all rows, and on each fold if there are any."""

    def __init__(self, fitter: Fitter, problem: Problem, rule: Rule) -> None:
        self.fitter, self.splitter, self.splits = fitter, rule.splitter, problem.splits
        self.known, self.start = self._each(fitter.begin, problem.splits)

    def _each(self, function: Callable[..., Any], *parts: Any) -> Any:
        return lax.map(lambda own: function(*own), parts) if self.splitter else function(*parts)

    def _pooled(self, scores: Scores) -> Scores:
        if self.splitter is None:
            return scores
        assert self.splits.scoring is not None
        shape = self.splitter.repeats, self.splitter.folds
        losses = jnp.moveaxis(scores.deviance[1:], 0, -1)
        weights = self.splits.scoring[1:].sum(axis=1).reshape(shape)
        error, _ = mean_and_error(losses.reshape(*losses.shape[:-1], *shape), weights)
        whole = jax.tree.map(lambda values: values[0], scores)
        return whole._replace(error=error, converged=scores.converged.all(axis=0))

    def around(self, state: Any, model: Array, open_: Array) -> tuple[Any, Scores, Scores]:
        """The new state, the model's scores, and those with each term toggled."""
        state, scores = self._each(
            lambda known, state: self.fitter.around(known, state, model, open_), self.known, state
        )
        scores = self._pooled(scores)
        return state, *(jax.tree.map(lambda x, k=k: x[k], scores) for k in (-1, slice(-1)))

    def alone(self, model: Array) -> Scores:
        fit = functools.partial(self.fitter.alone, model=model)
        return self._pooled(self._each(fit, self.known, self.start))


class Criterion(NamedTuple):
    rule: Rule
    settings: Settings
    nobs: Float[Array, ""]
    variance: Float[Array, ""] | None
    """What Cp and adjusted R² measure against: that of the full model, or of the null one."""

    def _df(self, scores: Scores) -> Array:
        return self.nobs - scores.rank

    def _formula(self, scores: Scores, adjusted: Array) -> Array:
        assert scores.misfit is not None
        uses, rank = self.settings.uses, scores.rank.astype(self.nobs.dtype)
        penalty = jnp.where(uses("bic"), jnp.log(self.nobs), 2)
        information = scores.misfit + penalty * (rank + self.rule.has_extra_parameter)
        if self.variance is None:
            return information
        cp = scores.deviance / self.variance - self.nobs + 2 * rank
        return jnp.where(uses("cp"), cp, jnp.where(uses("adj_r_squared"), adjusted, information))

    def value(self, scores: Scores) -> Array:
        """As it is reported."""
        if scores.error is not None:
            return scores.error
        variance = 1 if self.variance is None else self.variance
        return self._formula(scores, 1 - scores.deviance / self._df(scores) / variance)

    def loss(self, scores: Scores) -> Array:
        """Lower is better, on the scale of a deviance, which `tie` is for."""
        if scores.error is not None:
            return self.nobs * jnp.log(scores.error)
        assert scores.misfit is not None
        # −2 log-likelihood is n log RSS and a constant, and the second logarithm is of few values.
        logs = jnp.log(self.nobs - jnp.arange(len(self.rule.terms.owners) + 1))
        return self._formula(scores, scores.misfit - self.nobs * logs[scores.rank])

    @property
    def tie(self) -> Array:
        """A difference in loss that rounding could make."""
        return epsilon(self.nobs) ** 0.7 * self.nobs

    def testable(self, scores: Scores) -> Array:
        """Whether a degree of freedom is left for the dispersion, if that needs one."""
        return (self._df(scores) > 0) | (not self.rule.estimates_dispersion)

    def log_p_values(self, here: Scores, near: Scores) -> Array:
        """Of each term's F test, or its likelihood ratio where the dispersion is known."""
        dtype, adding = self.nobs.dtype, near.rank > here.rank
        df = jnp.maximum(abs(near.rank - here.rank), 1).astype(dtype)
        gain = jnp.maximum(jnp.where(adding, 1, -1) * (here.deviance - near.deviance), 0)
        if self.rule.estimates_dispersion:
            left = self.nobs - jnp.maximum(near.rank, here.rank)
            share = gain / jnp.where(adding, near.deviance, here.deviance)
            p_values = f_tail(share * left / df, df, left)
            half = (left + df / 2 - 1) * jnp.log1p(share) / 2
        else:
            assert self.rule.family and self.rule.family.dispersion
            half = gain / self.rule.family.dispersion / 2
            p_values = f_tail(2 * half / df, df, jnp.inf)
        # The leading term of the χ² tail still ranks p-values that underflow.
        least = float(jnp.finfo(dtype).tiny) ** 0.9
        far = jnp.minimum(
            (df / 2 - 1) * jnp.log(half) - half - jsp.gammaln(df / 2), math.log(least)
        )
        return jnp.where(p_values < least, far, jnp.log(p_values))
