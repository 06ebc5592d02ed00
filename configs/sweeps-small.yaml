# The relativeness paper's two open questions, on its own data.
data: ml-latest-small-2016
ranking: none
reference: relativeness:threshold=75
methods:
  - {name: relativeness, threshold: [50, 55, 60, 65, 70, 75, 80, 85, 90]}
  - {name: relativeness, clusters: [1, 2, 4, 8, 16]}
