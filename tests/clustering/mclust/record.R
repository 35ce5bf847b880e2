# Writes seeded.csv and figures.csv: what mclust's EM reaches for each model, from the tables' known groups.
#
#     cd tests/clustering/mclust && Rscript record.R
#
# The stored figures are from mclust 6.1.3. The tests read them, and need no R.
suppressMessages(library(mclust))

set.seed(1)
sizes <- c(120, 80, 60)
rows <- lapply(sizes, function(size) {
  sweep(matrix(rnorm(5 * size), size) %*% (diag(5) + matrix(rnorm(25, sd = 0.5), 5)), 2, rnorm(5, sd = 1.5), "+")
})
seeded <- data.frame(round(sweep(do.call(rbind, rows), 2, c(1, 3, 0.5, 10, 2), "*"), 4), group = rep(0:2, sizes))
write.csv(seeded, "seeded.csv", row.names = FALSE, quote = FALSE)

# scikit-learn's iris, which the tests load, has the same cells as R's.
tables <- list(iris = iris, seeded = seeded)
control <- emControl(tol = c(1e-13, 1e-13), itmax = c(1e5, 1e5))
figures <- NULL
for (table in names(tables)) {
  X <- tables[[table]][-ncol(tables[[table]])]
  groups <- unmap(tables[[table]][[ncol(tables[[table]])]])
  for (model in mclust.options("emModelNames")) {
    fit <- me(X, model, z = groups, control = control)
    parameters <- nMclustParams(model, ncol(X), ncol(groups))
    entropy <- -2 * sum(log(apply(fit$z, 1, max)))
    icl <- parameters * log(nrow(X)) - 2 * fit$loglik + entropy
    figures <- rbind(figures, data.frame(table, model, parameters, log_likelihood = round(fit$loglik, 6), icl = round(icl, 4)))
  }
}
write.csv(figures, "figures.csv", row.names = FALSE, quote = FALSE)
