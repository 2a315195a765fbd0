"""The stepwise search: score every move, take the best, and stop when none helps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxreg.kernels.results.selection import Steps
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag
from jaxreg.kernels.subsets.problem import Problem
from jaxreg.kernels.subsets.scores import Criterion, Scorer, Scores

STEPS_PER_TERM = 3


class Choice(NamedTuple):
    """What either kind of search finds."""

    selected: Bool[Array, " t"]
    entry: Int[Array, " t"]
    redundant: Bool[Array, " t"]
    path: Any
    status: Int[Array, ""]


class _Move(NamedTuple):
    term: Int[Array, ""]
    """-1 for none."""
    obliged: Bool[Array, ""]
    """Whether it is made whatever the criterion says."""
    p_value: Array


class _State(NamedTuple):
    choice: Choice
    models: Int[Array, ""]
    """How many are on the path so far."""
    move: _Move
    fitter: Any
    visited: Bool[Array, "steps t"] | None


def _first_best(losses: Array, allowed: Array, tie: Array) -> tuple[Array, Array]:
    """The earliest term of those that tie for the least loss, or -1, and that loss."""
    losses = jnp.where(allowed & ~jnp.isnan(losses), losses, jnp.inf)
    least = losses.min()
    term = jnp.argmax(losses <= least + tie).astype(jnp.int32)
    return jnp.where(least < jnp.inf, term, -1), least


def _open_moves(problem: Problem, criterion: Criterion, model: Array) -> tuple[Array, Array]:
    """The terms that may enter and those that may leave, as far as is known before fitting."""
    settings, terms = criterion.settings, criterion.rule.terms
    room = (model & ~problem.forced).sum() < settings.max_terms
    entries = ~model & ~problem.empty & ~terms.needing(~model) & room
    exits = model & ~problem.forced & ~terms.needed_by(model)
    return entries & (settings.adds != 0), exits & (settings.drops != 0)


def _returns(visited: Array | None, count: Array, model: Array) -> Array:
    """The moves that lead back to a model on the path."""
    if visited is None:
        return jnp.zeros_like(model)
    differences = visited ^ model
    adjacent = (differences.sum(axis=1) == 1) & (jnp.arange(len(visited)) < count)
    return (differences & adjacent[:, None]).any(axis=0)


def _next_move(
    criterion: Criterion,
    here: Scores,
    near: Scores,
    entries: Array,
    exits: Array,
    returns: Array,
    too_large: Array,
) -> _Move:
    settings, tie = criterion.settings, criterion.tie
    entries &= (near.rank > here.rank) & criterion.testable(near) & ~returns
    p_values = jnp.full_like(near.deviance, jnp.nan)
    if criterion.rule.criterion == "p_value":
        logs = criterion.log_p_values(here, near)
        weakest, doubt = _first_best(-logs, exits & (too_large | ~returns), tie)
        strongest, evidence = _first_best(logs, entries, tie)
        term = jnp.where(jnp.exp(evidence) < settings.p_enter, strongest, -1)
        term = jnp.where(too_large | (jnp.exp(-doubt) > settings.p_remove), weakest, term)
        p_values = jnp.where(near.rank == here.rank, jnp.nan, jnp.exp(logs))
    else:
        best, loss = _first_best(criterion.loss(near), entries | exits, tie)
        term = jnp.where(too_large | (loss < criterion.loss(here) - tie), best, -1)
    # As in R, a term that adds nothing to the others leaves first, the last of them first.
    idle = exits & (near.rank == here.rank)
    last_idle = jnp.where(idle, jnp.arange(len(idle), dtype=jnp.int32), -1).max()
    term = jnp.where(idle.any(), last_idle, term)
    return _Move(term, idle.any() | too_large, p_values[term])


def _blank_path(length: int, dtype: Any) -> Steps:
    none, unknown = jnp.full(length, -1, jnp.int32), jnp.full(length, jnp.nan, dtype)
    return Steps(none, jnp.zeros(length, bool), none, unknown, unknown)


def search(problem: Problem, scorer: Scorer, criterion: Criterion, skip: Array) -> Choice:
    """Each pass makes the move that the last one chose, and scores the moves from there."""
    rule, terms, dtype = criterion.rule, criterion.rule.terms, criterion.nobs.dtype
    length, settings = STEPS_PER_TERM * rule.largest + 1, criterion.settings
    by_test = rule.criterion == "p_value"
    skip |= problem.rows.status & UNUSABLE_DATA != 0

    def advance(state: _State) -> _State:
        (before, entry, _, path, status), count, move, fitter, visited = state
        moved = jnp.arange(terms.count) == move.term
        model = before ^ moved
        entries, exits = _open_moves(problem, criterion, model)
        fitter, here, near = scorer.around(fitter, model, entries | exits)
        value = move.p_value if by_test else criterion.value(here)
        step = Steps(move.term, (model & moved).any(), here.rank, here.deviance, value)
        now = jnp.arange(length) == count
        redundant = ~model & ~problem.empty & ~terms.needing(~model) & (near.rank == here.rank)
        status |= flag(Status.NOT_CONVERGED, ~(here.converged & near.converged.all()))
        status |= flag(
            Status.UNIDENTIFIED, jnp.isnan(value) & criterion.testable(here) & (not by_test)
        )
        choice = Choice(
            model,
            jnp.where(moved, count, entry),
            redundant,
            jax.tree.map(lambda new, old: jnp.where(now, new, old), step, path),
            status,
        )
        too_large = (model & ~problem.forced).sum() > settings.max_terms
        returns = _returns(visited, count, model)
        following = _next_move(criterion, here, near, entries, exits, returns, too_large)
        going = criterion.testable(here) & (status == 0)
        if rule.family and rule.has_extra_parameter and rule.criterion == "formula":
            # The move was chosen at the last model's dispersion, and may prove to be no gain.
            regretted = ~move.obliged & ~(value < path.value[count - 1])
            choice = jax.tree.map(lambda a, b: jnp.where(regretted, a, b), state.choice, choice)
            going &= ~regretted
        visited = None if visited is None else jnp.where(now[:, None], model, visited)
        following = following._replace(term=jnp.where(going, following.term, -1))
        return _State(choice, count + 1, following, fitter, visited)

    def unfinished(state: _State) -> Array:
        return ~skip & ((state.move.term >= 0) | (state.models == 0)) & (state.models < length)

    none = jnp.zeros(terms.count, bool)
    model = jnp.where(settings.from_full, ~problem.empty, problem.forced)
    choice = Choice(model, none.astype(jnp.int32), none, _blank_path(length, dtype), jnp.int32(0))
    opening = _Move(jnp.int32(-1), jnp.array(True), jnp.full((), jnp.nan, dtype))
    # Every other criterion improves at each step, and so cannot cycle.
    visited = jnp.zeros((length, terms.count), bool) if by_test else None
    start = _State(choice, jnp.int32(0), opening, scorer.start, visited)
    choice, _, move, _, _ = lax.while_loop(unfinished, advance, start)
    return choice._replace(status=choice.status | flag(Status.NOT_CONVERGED, move.term >= 0))
