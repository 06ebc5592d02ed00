# Strong methods beside the papers', under both Top-N protocols.
data: ml-100k
methods: [cupcf, relativeness, bias, user-knn, item-knn, mf, cupcf-plus, popular]
ranking: [test-items, catalogue]
like: 4
top_n: [5, 10, 20]
by_profile: true
