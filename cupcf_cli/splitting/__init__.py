"""Divide a data set's rows into training, validation and test rows."""
