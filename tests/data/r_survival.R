# Rscript tests/data/r_survival.R > tests/data/r_survival.json
suppressMessages({library(jsonlite); library(survival)})
set.seed(7)
n <- 60
cells <- data.frame(
  temp = round(runif(n, 25, 55), 1), maker = sample(c("a", "b"), n, TRUE),
  rack = sample(12, n, TRUE), count = sample(3, n, TRUE), log_duty = round(rnorm(n, 0, 0.2), 3)
)
life <- with(cells, exp(8 - 0.03 * temp + 0.3 * (maker == "b")) * rweibull(n, 3))
stopped <- runif(n, 600, 1800)
cells$cycles <- round(pmin(life, stopped))
cells$failed <- as.integer(life <= stopped)
cells$fade <- round(with(cells, 2 + 0.1 * temp - (maker == "b") + 0.3 * rt(n, 2)), 4)
new <- data.frame(temp = c(25, 45), maker = c("b", "a"))
control <- survreg.control(rel.tolerance = 1e-13, maxiter = 200)

describe <- function(fit, ...) list(
  coef = coef(fit), sigma = fit$scale, se = sqrt(diag(vcov(fit))), loglik = fit$loglik[2],
  aic = AIC(fit), p = summary(fit)$table[, "p"], ...
)
in_full <- function(model, dist) {
  fit <- do.call(survreg, list(model, cells, dist = dist, control = control))
  smaller <- survreg(update(model, . ~ temp), cells, dist = dist, control = control)
  describe(
    fit, ratio = 2 * (fit$loglik[2] - smaller$loglik[2]),
    b10 = predict(fit, new, type = "uquantile", p = 0.1, se.fit = TRUE),
    median = predict(fit, type = "quantile", p = 0.5),
    dfbeta = residuals(fit, "dfbeta"), ldcase = residuals(fit, "ldcase")
  )
}
model <- Surv(cycles, failed) ~ temp + maker

cat(toJSON(list(
  cells = cells, new = new,
  weibull = in_full(model, "weibull"), lognormal = in_full(model, "lognormal"),
  student_t = in_full(Surv(fade) ~ temp + maker, "t"),  # with 4 degrees of freedom
  weighted = describe(survreg(model, cells, weights = count, control = control)),
  clustered = describe(survreg(
    update(model, . ~ . + offset(log_duty)), cells, cluster = rack, control = control
  ))
), digits = NA, auto_unbox = TRUE, dataframe = "columns"), "\n")
