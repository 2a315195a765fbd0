# Draws a small data set and writes R's results for it: Rscript tests/data/r_values.R
# Needs lme4, lmerTest, sandwich, MASS and jsonlite.
suppressMessages({library(lmerTest); library(sandwich)})
set.seed(1)
n <- 60
d <- data.frame(x = round(runif(n), 3), z = round(rnorm(n), 3), w = sample(1:6, n, TRUE),
                g = sample(1:10, n, TRUE), o = round(runif(n, -0.3, 0.3), 3))
d$count <- rnbinom(n, mu = exp(1.5 + d$x + d$o), size = 3)
d$share <- rbinom(n, d$w, plogis(-1.5 + d$x)) / d$w
d$size <- round(rgamma(n, 6, 6 / (2 + 3 * d$x)), 3)
u <- matrix(rnorm(30), 10)
d$level <- round(1 + d$x + u[d$g, 1] + 2 * u[d$g, 2] * d$x + u[d$g, 3] * d$z + rnorm(n) / sqrt(d$w), 3)
control <- glm.control(epsilon = 1e-14, maxit = 500)

summarise <- function(m) {
  leave <- lm.influence(m)
  list(coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))), deviance = deviance(m),
       null_deviance = m$null.deviance, aic = AIC(m), theta = m$theta,
       HC1 = unname(sqrt(diag(vcovHC(m, "HC1")))), HC3 = unname(sqrt(diag(vcovHC(m, "HC3")))),
       cluster = unname(sqrt(diag(vcovCL(m, cluster = d$g, type = "HC1")))),
       newey_west = unname(sqrt(diag(NeweyWest(m, lag = 2, prewhite = FALSE, adjust = FALSE)))),
       rows = lapply(list(rstudent = rstudent(m), dffits = dffits(m), dfbetas = dfbetas(m),
                          cooks_distance = cooks.distance(m),
                          loo_coef = t(coef(m) - t(leave$coefficients))),
                     function(v) unname(head(v, 4))))
}
fit <- function(response, family, start = NULL) {
  # A stopped fit reports the weights of its last step but one, so restart it from its answer.
  for (again in 1:4) {
    m <- glm(reformulate(c("x", "z"), response), family, d, weights = w, offset = o / 10,
             start = start, control = control)
    start <- coef(m)
  }
  summarise(m)
}
mixed <- function(formula, reml) {
  m <- lmer(formula, d, weights = w, REML = reml,
            control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5)))
  table <- unname(coef(summary(m)))
  list(coef = table[, 1], se = table[, 2], df = table[, 3], loglik = c(logLik(m)), sigma = sigma(m),
       re_cov = unname(VarCorr(m)$g[, ]), blups = unname(as.matrix(ranef(m)$g)))
}
values <- list(
  versions = list(R = format(getRversion()), lme4 = format(packageVersion("lme4"))),
  data = d,
  glm = list(
    "count poisson log" = fit("count", poisson()),
    "count poisson sqrt" = fit("count", poisson("sqrt")),
    "count quasipoisson identity" = fit("count", quasipoisson("identity"), c(5, 5, 0)),
    "count negative_binomial log" = summarise(
      MASS::glm.nb(count ~ x + z + offset(o / 10), d, weights = w, control = glm.control(1e-12, 200))),
    "share binomial log" = fit("share", binomial("log"), c(-2, 0.5, 0)),
    "share quasibinomial cloglog" = fit("share", quasibinomial("cloglog")),
    "size gaussian log" = fit("size", gaussian("log")),
    "size gamma identity" = fit("size", Gamma("identity")),
    "size inverse_gaussian inverse" = fit("size", inverse.gaussian("inverse"))),
  lmm = list(
    three_reml = mixed(level ~ x + z + (x + z | g), TRUE),
    intercept_ml = mixed(level ~ x + z + (1 | g), FALSE)))
jsonlite::write_json(values, "tests/data/r_values.json", digits = I(12), auto_unbox = TRUE,
                     dataframe = "columns", null = "null", na = "null")
