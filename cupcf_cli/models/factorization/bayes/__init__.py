"""`bayes-mf`: Bayesian matrix factorization, fitted by Gibbs sampling."""
