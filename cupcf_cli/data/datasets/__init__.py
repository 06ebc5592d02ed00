"""The named data sets: their catalog, download and cache."""
