"""The report on the two papers that this project reproduces."""
