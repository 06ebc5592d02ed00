# Khalaji and Mohammadnejad 2019, Tables 6 and 7.
data: ml-100k
methods:
  - {name: cupcf, k: 300, label: cupcf}
folds: 5
seed: 42
like: [3, 4]
top_n: [5, 10, 15, 20, 30]
rounding: half-up  # inferred; cupcf-literal leaves it out
published: published/cupcf.csv
