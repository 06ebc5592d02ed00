# Tables 6 and 7 as the paper words them: predictions meet the threshold unrounded.
data: ml-100k
methods: [cupcf]
like: [3, 4]
rounding: none
published: published/cupcf.csv
