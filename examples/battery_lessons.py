"""Seven lessons in regression on simulated battery data. Each set of replicates is one call."""

import numpy as np

import jaxreg

rng = np.random.default_rng(0)


def line(x: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x])


def covers(intervals: np.ndarray, truth: float) -> float:
    return np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))


print("A fade line")
cycles = np.arange(0, 201, 10)
fade = 2.5 - 0.0012 * cycles
fit = jaxreg.ols(line(cycles), fade + rng.normal(0, 0.02, 21))
print(f"  intercept {fit.coef[0]:.4f} ± {fit.se[0]:.4f} Ah")
print(f"  slope {1000 * fit.coef[1]:.3f} ± {1000 * fit.se[1]:.3f} mAh/cycle")

print("What a standard error means: 5,000 more such cells")
fits = jaxreg.ols(line(cycles), fade + rng.normal(0, 0.02, (5000, 21)))
print(
    f"  sd of slopes {1000 * fits.coef[:, 1].std():.4f}; mean SE {1000 * fits.se[:, 1].mean():.4f}"
)
print(f"  coverage of 95% intervals {covers(fits.conf_int()[:, 1], -0.0012):.3f}")

print("Counts of cracks against temperature")
tens_of_degrees = (np.repeat(np.arange(20, 61, 10), 8) - 40) / 10
cracks = rng.poisson(np.exp(1.5 + 0.35 * tens_of_degrees))
fit = jaxreg.glm(line(tens_of_degrees), cracks, "poisson")
low, high = np.exp(fit.conf_int()[1])
print(f"  slope {fit.coef[1]:.3f} ± {fit.se[1]:.3f}")
print(f"  rate ratio for 10 °C {np.exp(fit.coef[1]):.2f} ({low:.2f} to {high:.2f})")

print("A line through a curved fade, with noise that grows")
cycles = np.arange(0, 501, 5)
curve = 2.5 - 0.0005 * cycles - 1.5e-6 * cycles**2
record = {"cycle": cycles, "capacity": curve + rng.normal(size=101) * (0.005 + 0.00006 * cycles)}
bins = jaxreg.fit("capacity ~ cycle", record).binned_residuals(5)
for column in ("mean", "sd"):
    print(f"  residual {column} by fitted value:", *(f"{value:.4f}" for value in bins[column]))

print("Errors that remember the last cycle")
errors = np.zeros(101)
for t, shock in enumerate(rng.normal(0, 0.01, 100), 1):
    errors[t] = 0.7 * errors[t - 1] + shock
record = {"cycle": cycles, "capacity": 2.5 - 0.001 * cycles + errors}
tests = jaxreg.fit("capacity ~ cycle", record, order="cycle").diagnose()
found = dict(zip(tests["test"], tests["statistic"], strict=True))
print(f"  lag-1 correlation {found['autocorrelation']:.2f}", end="; ")
print(f"Durbin-Watson {found['durbin_watson']:.2f}")

print("One bad reading at the end of a record")
capacity = 2.5 - 0.001 * cycles + rng.normal(0, 0.01, 101)
capacity[-1] -= 0.15
fit = jaxreg.ols(line(cycles), capacity)
rows = jaxreg.influence(
    fit, line(cycles), capacity, measures=("leverage", "cooks_distance", "loo_coef")
)
worst = rows.cooks_distance.argmax()
print(f"  largest Cook's distance {rows.cooks_distance[worst]:.2f} at cycle {cycles[worst]}")
print(f"  leverage {rows.leverage[worst]:.3f} (mean {rows.leverage.mean():.3f})")
print(
    f"  slope {1000 * fit.coef[1]:.3f}, and {1000 * rows.loo_coef[worst, 1]:.3f} without the point"
)

print("Readings within cells: 2,000 experiments on 6 cool and 6 hot cells, 15 readings each")
hot, cell = np.arange(12) >= 6, np.repeat(np.arange(12), 15)
cell_effects, noise = np.split(rng.normal(size=(2000, 12 + 180)), [12], axis=1)
readings = (2.45 - 0.05 * hot + 0.03 * cell_effects)[:, cell] + 0.02 * noise
naive = jaxreg.ols(line(hot[cell]), readings)
means = jaxreg.ols(line(hot), readings.reshape(2000, 12, 15).mean(axis=2))
mixed = jaxreg.lmm(line(hot[cell]), readings, cell)
print("  coverage of the effect of heat")
z = (naive.coef[:, 1] + 0.05) / naive.se[:, 1]
print(f"    OLS on readings (z) {np.mean(np.abs(z) <= 1.96):.3f}")
print(f"    OLS on cell means {covers(means.conf_int()[:, 1], -0.05):.3f}")
print(f"    REML with Satterthwaite's df {covers(mixed.conf_int()[:, 1], -0.05):.3f}")
print(f"  design effect at the true variances {1 + 14 * 0.03**2 / (0.03**2 + 0.02**2):.1f}")
print(f"  median estimate of it {np.median(mixed.design_effect):.1f}")
