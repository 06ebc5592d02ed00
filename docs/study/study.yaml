data:
  - ml-100k
  - {path: filmtrust.txt, label: FilmTrust}
  - {path: movietweetings.dat, label: MovieTweetings}
core: 5
split: per-user
seed: [1, 2, 3]
methods: [ours, cosine, rp3beta, ease, popular]
trials: 20
ranking: catalogue
metric: [ndcg@10, recall@10]
top_n: [5, 10, 20]
