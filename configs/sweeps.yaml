# The settings that the papers fix, varied on ML-100k.
data: ml-100k
ranking: none
reference: cupcf:k=300
methods:
  - {name: cupcf, k: [10, 20, 30, 50, 75, 100, 150, 200, 300, 500]}
  - {name: relativeness, threshold: [50, 55, 60, 65, 70, 75, 80, 85, 90]}
  - {name: relativeness, clusters: [1, 2, 4, 8, 16]}
