# ML-100k's official split u1, on which the lowest published errors are reported.
data: ml-100k
split: official
only_fold: 1
methods:
  - cupcf
  - cupcf-plus
  - cupcf-plus:times=use
  - cupcf-plus:times=use,features=use
  - bayes-mf
  - bayes-mf:times=use
  - bayes-mf:times=use,features=use
  - bayes-mf:times=ignore
  - mf
  - bias
ranking: none
