# Top-10 lists from the whole catalogue: the papers' methods beside the rankers, all at their defaults.
data: ml-100k
methods:
  - cupcf
  - nhsm
  - pearson
  - relativeness
  - {name: cupcf, rank: prediction, label: cupcf by prediction}
  - popular
  - cosine
  - rp3beta
  - pure-svd
  - graph-filter
  - ials
  - slim
  - ease
  - cupcf-plus
ranking: catalogue
like: 4
top_n: 10
metric: ndcg@10
