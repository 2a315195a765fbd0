"""What is timed, and the target for each."""

import importlib

from benchmarks.contest import Contest, Workload

WORKLOADS = {
    "ols": Workload("OLS", "ols", (20_000, 100, 4), 2),
    "shared": Workload("OLS, shared design", "shared", (1_000_000, 21, 2), 2),
    "cooks": Workload("OLS, leverage, Cook's", "cooks", (20_000, 100, 4), 2),
    "poisson": Workload("Poisson", "poisson", (20_000, 100, 4), 2.5),
    "logistic": Workload("Logistic", "binomial", (20_000, 100, 4), 2.5),
    **{
        f"{name}{p}": Workload(title, model, (4_000, 200, p), 1.2)
        for name, title, model in (
            ("ols", "OLS", "ols"),
            ("poisson", "Poisson", "poisson"),
            ("logistic", "Logistic", "binomial"),
        )
        for p in (12, 40)
    },
    "slope": Workload("REML, correlated slope", "slope", (10_000, 18, 10), 30),
    "intercept": Workload("REML, random intercept", "intercept", (10_000, 18, 10), 100),
    "long": Workload("OLS, one dataset", "long", (1, 5_000_000, 20), 1),
    "grouped": Workload("Frame to tidy(), OLS", "grouped", (20_000, 100, 4), 10, "frame"),
    "shuffled": Workload(
        "The same, shuffled, text keys", "shuffled", (20_000, 100, 4), 10, "frame"
    ),
    "grouped_poisson": Workload(
        "Frame to tidy(), Poisson", "grouped_poisson", (20_000, 100, 4), 15, "frame"
    ),
    "diagnose": Workload("Frame to diagnose()", "diagnose", (10_000, 100, 4), 50, "frame"),
    "formula": Workload("One formula to tidy()", "formula", (1, 100, 4), 1, "frame"),
    "study": Workload("Coverage study, OLS", "study", (5_000_000, 21, 2), 2, "study"),
    "poisson_study": Workload(
        "Coverage study, Poisson", "poisson_study", (200_000, 40, 2), 2, "study"
    ),
    "bootstrap": Workload("Mixed-model bootstrap", "bootstrap", (10_000, 18, 10), 30, "study"),
    "nls": Workload("nls, ragged cells", "nls", (10_000, 800, 4), 10, "battery"),
    "mle": Workload("mle, censored Weibull", "mle", (20_000, 100, 4), 20, "likelihood"),
    "curve": Workload("Frame to one curve's tidy()", "curve", (10_000, 800, 4), 10, "battery"),
    "fleet": Workload("Frame to cells(), nine curves", "fleet", (10_000, 800, 4), 10, "battery"),
    "stepwise": Workload("Two-way stepwise, AIC", "stepwise", (1_000, 200, 12), 100, "stepwise"),
    "lasso": Workload("Lasso path, 50 penalties", "lasso", (1_000, 200, 20), 3, "penalised"),
    "screening": Workload("Screening, each column", "screening", (100_000, 500, 1), 2, "screening"),
}


def contest(workload: Workload, device: str) -> Contest:
    source = importlib.import_module(f"benchmarks.{workload.source}_workloads")
    return source.contest(workload, device)
