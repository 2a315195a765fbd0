# Rscript tests/data/r_nls.R > tests/data/r_nls.json
suppressMessages({library(jsonlite); library(sandwich); library(MASS)})
set.seed(1)
x <- seq(0, 10, length.out = 40)
w <- runif(40, 0.5, 2)
y <- 1 + 4 * exp(-0.5 * x) + rnorm(40, sd = 0.1 / sqrt(w))
control <- nls.control(tol = 1e-7, maxiter = 200)
curve <- y ~ a + b * exp(-k * x)
start <- list(a = 0.5, b = 2, k = 1)

describe <- function(fit) list(
  coef = coef(fit), se = coef(summary(fit))[, 2], p = coef(summary(fit))[, 4], sigma = sigma(fit),
  loglik = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit)
)
plain <- nls(curve, start = start, control = control)
weighted <- nls(curve, start = start, weights = w, control = control)
bounded <- nls(curve, start = list(a = 0.5, b = 2, k = 0.3), algorithm = "port", upper = c(Inf, Inf, 0.4))

wild <- 1 + 0.5 * x + rnorm(40, sd = 0.2) + c(3, rep(0, 9))
robust <- rlm(wild ~ x, acc = 1e-13, maxit = 500)

cat(toJSON(list(
  x = x, y = y, w = w, wild = wild,
  plain = c(describe(plain), list(hc0 = sqrt(diag(sandwich(plain))))),
  weighted = describe(weighted), bounded = describe(bounded),
  huber = list(coef = coef(robust), se = coef(summary(robust, method = "XtX"))[, 2], s = robust$s)
), digits = NA, auto_unbox = TRUE))
