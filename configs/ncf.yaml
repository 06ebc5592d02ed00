# NCF's split of ML-1M, at the published settings. Your own copy of its files works too:
#   cupcf compare ncf --data ml-1m.train.rating --test ml-1m.test.rating --negatives ml-1m.test.negative
data: ncf-ml-1m
split: files
implicit: true
ranking: none
top_n: 10
metric: sampled_ndcg@10
methods:
  - {name: ease, penalty: 1320, label: ease}
  - {name: slim, k: 544, penalty: 0.0788, l1_ratio: 1.19e-5, label: slim}
  - {name: ials, factors: 192, penalty: 0.007, unobserved: 0.3, epochs: 12, label: ials}
  - {name: rp3beta, k: 546, alpha: 1.0807, beta: 0.7029, normalise: true, label: rp3beta}
  - popular
  - cupcf-plus
published: published/ncf.csv
