"""User-based and item-based k-nearest-neighbour (kNN) collaborative filtering."""
