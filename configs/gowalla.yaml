# LightGCN's split of Gowalla. Your own copy of its files works too:
#   cupcf compare gowalla --data train.txt --test test.txt
data: gowalla
split: files
columns: lists
top_n: 20
methods:
  - cupcf-plus
  - {name: chebycf, degree: 8, flatness: 1.5, factors: 512, alpha: 0.2, beta: 0.4, label: chebycf}
  - graph-filter
  - rp3beta
  - slim
  - {name: cosine, k: 100, label: user-cosine}
  - {name: cosine, side: item, k: 100, vote: share, label: item-cosine}
  - ials
  - bpr
  - popular
published: published/gowalla.csv
