# CUPCF's claim about cold start: each test user keeps only a few ratings.
data: ml-100k
methods:
  - cupcf
  - {name: nhsm, select: global, label: nhsm}  # as they are inside cupcf
  - {name: pearson, select: global, label: pearson}
  - relativeness
  - item-mean
  - bias
  - cupcf-plus
given: [2, 5, 10, 19]
ranking: none
by_profile: true
