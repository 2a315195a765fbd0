# Writes r_tables.json: a simulated frame, and R's tables for it. Run it in this folder.
suppressMessages({library(car); library(lmerTest); library(sandwich); library(splines); library(jsonlite)})
set.seed(3)
n <- 60
d <- data.frame(
  a = sample(c("p", "q", "r"), n, TRUE, c(0.45, 0.3, 0.25)), b = sample(c("u", "v"), n, TRUE),
  g = sample(rep(sprintf("g%02d", 1:10), 6)), x = round(rnorm(n), 3), w = round(runif(n, 0.5, 2), 2)
)
effect <- setNames(rnorm(10), sprintf("g%02d", 1:10))
slope <- setNames(rnorm(10, 0, 0.7), sprintf("g%02d", 1:10))
d$y <- round(1 + d$x + (d$a == "q") + effect[d$g] + slope[d$g] * d$x + rnorm(n, 0, 0.7), 3)
d$k <- rpois(n, exp(1 + 0.3 * d$x + 0.4 * (d$a == "r") * (d$b == "v")))
d$m <- rpois(n, 4)
summed <- list(a = "contr.sum", b = "contr.sum")
tight <- glm.control(1e-13, 200)
column <- function(table, name) unname(na.omit(table[[name]]))

counts <- glm(k ~ x + a * b, poisson, d, control = tight)
fewer <- update(counts, . ~ x + a + b)
# glm reports the errors of the step before its last, so start it again from its answer.
settled <- function(m) do.call(update, list(m, start = coef(m)))
quasi <- update(counts, family = quasipoisson)
linear <- lm(y ~ x + a * b, d)
robust <- Anova(linear, white.adjust = "hc3")
exact <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhobeg = 0.02, rhoend = 1e-12))
mixed <- lmer(y ~ x + a + (x | g), d, weights = w, control = exact)
simpler <- lmer(y ~ x + a + (1 | g), d, weights = w, control = exact)
smaller <- lmer(y ~ x + (1 | g), d, weights = w, control = exact)
new <- data.frame(x = c(-1, 0.5), a = c("r", "p"), b = "u", g = c("g03", "g07"))
p <- c(0.01, 0.04, 0.03, 0.005, 0.5, 0.04)

write_json(list(
  frame = d, new = new,
  deviance_1 = column(anova(counts), "Deviance"),
  deviance_2 = column(Anova(counts), "LR Chisq"),
  deviance_3 = column(Anova(update(counts, contrasts = summed), type = 3), "LR Chisq"),
  wald_2 = column(Anova(settled(counts), test.statistic = "Wald"), "Chisq"),
  quasi_f = column(Anova(quasi, test.statistic = "F"), "F value"),
  quasi_p = column(Anova(quasi, test.statistic = "F"), "Pr(>F)"),
  compare_counts = column(anova(fewer, counts, test = "Chisq"), "Pr(>Chi)"),
  compare_quasi = column(anova(update(fewer, family = quasipoisson), quasi, test = "F"), "Pr(>F)"),
  glm_vif = unname(vif(settled(fewer))[, 1]),
  trials = unname(coef(glm(cbind(k, m) ~ x + a + b, binomial, d, control = tight))),
  robust_f = column(robust, "F"),
  hypothesis = column(linearHypothesis(linear, c("aq = ar", "2*x + bv = 1")), "F"),
  compare_linear = column(anova(lm(y ~ x, d), lm(y ~ x + a + b, d), linear), "F"),
  splines = unname(fitted(lm(y ~ bs(x, df = 6), d))),
  mixed_f = column(anova(mixed, type = 2), "F value"),
  mixed_df = column(anova(mixed, type = 2), "DenDF"),
  mixed_vif = unname(vif(mixed)[, 1]),
  mixed_leverage = unname(hatvalues(mixed)),
  mixed_cooks = unname(cooks.distance(mixed)),
  mixed_rstudent = unname(rstudent(mixed)),
  mixed_known = unname(predict(mixed, new)),
  mixed_population = unname(predict(mixed, new, re.form = NA)),
  compare_reml = column(anova(simpler, mixed, refit = FALSE), "Chisq"),
  compare_ml = column(anova(update(smaller, REML = FALSE), update(simpler, REML = FALSE)), "Chisq"),
  p = p, holm = p.adjust(p, "holm"), bh = p.adjust(p, "BH")
), "r_tables.json", digits = NA, dataframe = "columns")
