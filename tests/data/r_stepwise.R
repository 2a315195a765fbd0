# Writes r_stepwise.json: simulated sets, and the steps that R takes on each. Run it in this folder.
suppressMessages({library(MASS); library(jsonlite)})
set.seed(5)
draw <- function(set, n) {
  common <- rnorm(n)
  d <- data.frame(set = set, a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("u", "v"), n, TRUE))
  for (x in c("x1", "x2", "x3")) d[[x]] <- round(common + 0.7 * rnorm(n), 2)
  # It stands in for x1 and x2 together, so it enters early and leaves later.
  d$x4 <- round(d$x1 + d$x2 + 0.5 * rnorm(n), 2)
  d$flag <- if (set %in% 1:2) as.numeric(d$a == "r") else rbinom(n, 1, 0.5)
  if (set == 3) d$a[d$a == "q"] <- "p"
  d$w <- round(runif(n, 0.5, 2), 1)
  eta <- with(d, 0.5 * (x1 + x2) + 0.8 * (a == "q") - 0.6 * (a == "r") * (1 + x1) + 0.3 * (b == "v"))
  d$y <- round(eta + 0.6 * rnorm(n), 2)
  d$count <- rpois(n, d$w * exp(1 + eta / 2))
  # Separation: one level has no counts.
  if (set == 4) d$count[d$b == "u"] <- 0
  d$event <- rbinom(n, 1, plogis(eta))
  d$time <- signif(rgamma(n, 4, 4 / exp(eta / 2)), 3)
  d$burst <- rnegbin(n, exp(1.5 + eta / 2), 2)
  d
}
sets <- Map(draw, 1:6, c(64, 60, 55, 64, 50, 62))
scope <- "x1 + x2 + x3 + x4 + flag + a + b + x1:x2 + x1:a"
upper <- as.formula(paste("~", scope))
tight <- glm.control(1e-12, 100)

linear <- function(right, d) do.call(lm, list(as.formula(paste("y ~", right)), d))
weighted <- function(right, d) do.call(lm, list(as.formula(paste("y ~", right)), d, weights = d$w))
general <- function(left, family) function(right, d)
  do.call(glm, list(as.formula(paste(left, right)), family, d, control = tight))
counts <- general("count ~ offset(log(w)) +", poisson)
bursts <- function(right, d) do.call(glm.nb, list(as.formula(paste("burst ~", right)), d, control = tight))

stepped <- function(fit, start = "1", direction = "both", criterion = "aic") lapply(sets, function(d) {
  k <- if (criterion == "bic") log(nrow(d)) else 2
  scale <- if (criterion == "cp") sigma(fit(scope, d))^2 else 0
  found <- suppressWarnings(step(fit(start, d), list(upper = upper), scale, direction, 0, k = k))
  path <- found$anova
  # For lm, step leaves out a constant that AIC has.
  shift <- if (criterion == "cp") 0 else AIC(found, k = k) - extractAIC(found, k = k)[2]
  list(steps = I(as.character(path$Step[-1])), value = I(path[[6]] + shift))
})

tested <- function(fit, test, start = "1", adds = TRUE) lapply(sets, function(d) {
  model <- fit(start, d)
  steps <- character(); value <- numeric()
  p_values <- function(table) setNames(table[[ncol(table)]], rownames(table))[-1]
  repeat {
    exits <- suppressWarnings(p_values(drop1(model, test = test)))
    entries <- if (adds && length(add.scope(model, upper))) suppressWarnings(p_values(add1(model, upper, test = test)))
    if (anyNA(exits)) { p <- tail(exits[is.na(exits)], 1); sign <- "-" }
    else if (any(exits > 0.15)) { p <- exits[which.max(exits)]; sign <- "-" }
    else if (any(entries < 0.1, na.rm = TRUE)) { p <- entries[which.min(entries)]; sign <- "+" }
    else break
    steps <- c(steps, paste(sign, names(p))); value <- c(value, unname(p))
    model <- suppressWarnings(update(model, paste("~ .", sign, names(p))))
  }
  list(steps = I(steps), value = I(c(NA, value)))
})

write_json(list(
  frame = do.call(rbind, sets), scope = scope,
  both = stepped(linear),
  forward = stepped(linear, direction = "forward"),
  backward = stepped(linear, scope, "backward"),
  both_from_full = stepped(linear, scope),
  bic = stepped(linear, criterion = "bic"),
  weighted = stepped(weighted),
  cp = stepped(linear, criterion = "cp"),
  p_value = tested(linear, "F"),
  p_value_backward = tested(linear, "F", scope, adds = FALSE),
  poisson = stepped(counts),
  poisson_backward = stepped(counts, scope, "backward", "bic"),
  poisson_p_value = tested(counts, "LRT"),
  binomial = stepped(general("event ~", binomial)),
  gamma = stepped(general("time ~", Gamma("log"))),
  negative_binomial = stepped(bursts)
), "r_stepwise.json", digits = 10, dataframe = "columns", auto_unbox = TRUE, na = "null")
