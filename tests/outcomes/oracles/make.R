# Simulates inputs.tsv, and stores what survival and glmnet compute from it in expected.tsv.
# Run `Rscript make.R` in this directory. The stored files are from R 4.2, survival 3.5 and glmnet 4.1.
library(survival)
library(glmnet)
set.seed(1)
n <- 90
x <- round(matrix(rnorm(n * 5), n, dimnames = list(NULL, paste0("x", 1:5))) %*% diag(c(1, 2, 0.5, 3, 1)), 3)
colnames(x) <- paste0("x", 1:5)
risk <- round(0.8 * x[, 1] - 0.3 * x[, 2] + 0.5 * x[, 5], 1)
failure <- rexp(n, exp(risk) / 8)
censoring <- runif(n, 0, 25)
untied <- round(pmin(failure, censoring), 6)
data <- data.frame(
  x, risk, untied, time = ceiling(untied), event = as.integer(failure < censoring), stratum = 0:(n - 1) %% 3,
  class = findInterval(risk + rnorm(n), c(-0.3, 1))
)
write.table(data, "inputs.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

deviations <- apply(x, 2, sd) * sqrt((n - 1) / n)
z <- scale(x, scale = deviations)
outcome <- Surv(data$time, data$event)
events <- sum(data$event)
groups <- coxph(outcome ~ I(risk > 0), data)
curve <- survfit(outcome ~ 1, conf.type = "log-log")
balance <- as.vector(n / 3 / table(data$class)[data$class + 1])
multinomial <- glmnet(z, data$class, "multinomial", balance, alpha = 0, lambda = 10 / n, standardize = FALSE, thresh = 1e-14)
full <- coxph(outcome ~ x1 + x2 + x5, data)
layered <- coxph(outcome ~ x1 + x2 + x5 + strata(stratum), data)
score <- coxph(outcome ~ risk, data)
expected <- list(
  cox_table = c(summary(full)$conf.int[, -2], coef(summary(full))[, 5], cox.zph(full)$table[1:3, 3]),
  cox_table_stratified = c(summary(layered)$conf.int[, -2], coef(summary(layered))[, 5], cox.zph(layered)$table[1:3, 3]),
  risk_slope = coef(score),
  baseline_survival = summary(survfit(score, data.frame(risk = 0)), times = c(2, 5, 10))$surv,
  risks_by_5 = 1 - summary(survfit(score, data[1:10, ]), times = 5)$surv,
  cox_efron = coef(coxph(outcome ~ ridge(z, theta = events, scale = FALSE))) / deviations,
  cox_covariate = coef(coxph(outcome ~ ridge(z[, 1:4], theta = events, scale = FALSE) + z[, 5])) / deviations,
  cox_glmnet = coef(glmnet(z, Surv(untied, data$event), "cox", alpha = 0, lambda = events / n, thresh = 1e-14))[, 1] / deviations,
  multinomial_glmnet = predict(multinomial, z[1:10, ], type = "response")[, , 1],
  martingale_null = residuals(coxph(outcome ~ 1)),
  martingale_adjusted = residuals(lm(residuals(coxph(outcome ~ x1 + x5, data)) ~ x1 + x5, data)),
  c_index = concordance(outcome ~ risk, data, reverse = TRUE)$concordance,
  c_index_stratified = concordance(outcome ~ risk + strata(stratum), data, reverse = TRUE)$concordance,
  hazard_ratio = exp(c(coef(groups), confint(groups))),
  hazard_ratio_stratified = exp(coef(coxph(outcome ~ I(risk > 0) + strata(stratum), data))),
  km_at_risk = curve$n.risk, km_survival = curve$surv, km_low = curve$lower, km_high = curve$upper
)
writeLines(paste0(names(expected), "\t", sapply(expected, function(v) paste(signif(v, 7), collapse = " "))), "expected.tsv")
