# Each user's next item, as in the papers on sequences: the last item is tested, and the one before it validates.
# Published hit rate / nDCG at 10 on ML-1M, and then on Beauty, of models that are not run here:
#   SASRec                       .2500 / .1341   .0605 / .0318
#   BERT4Rec                     .2843 / .1537   .0347 / .0170
#   HSTU                         .3097 / .1720   .0788 / .0439   (its ML-1M orders ties differently)
#   SASRec with a softmax loss   .3152 / .1821   .0921 / .0531
# They are from the READMEs of antklen/sasrec-bert4rec-recsys23, meta-recsys/generative-recommenders,
# blondered/transformer_benchmark and RUCAIBox/CIKM2020-S3Rec.
data: [sasrec-ml-1m, amazon-beauty]
split: leave-one-out
refit: false
top_n: 10
metric: [ndcg@10, hit_rate@10]
methods:
  - cupcf-plus
  - next-ridge
  - sequential-rules
  - markov
  - popular
