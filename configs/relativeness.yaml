# Sharma and Sharma: cross-validation, and their own trial repeated over seeded draws.
data: ml-latest-small-2016
methods:
  - {name: relativeness, threshold: 75, label: relativeness}
ranking: none
covered: true  # the paper leaves out pairs that no related user rated
draws: 500
draw_users: 20
draw_pairs: 50
published: published/relativeness.csv
