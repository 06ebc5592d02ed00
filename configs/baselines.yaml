# CUPCF and the 19 methods of its Fig. 3, on the same folds.
data: ml-100k
ranking: none
reference: cupcf
options: {select: global}  # the paper's rule for choosing neighbours
published: published/baselines.csv
methods: [
  cupcf,
  cf, cf-ra, cf-diff, cf-rank, cf-mw, cf-hw,
  pearson, ra-cos, ra-src, src, ra-cpc, cpc,
  three-segment, bcf, nhsm, pip, cos,
  kmeans-leader, kmeans,
]
