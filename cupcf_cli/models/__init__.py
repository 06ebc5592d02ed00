"""Methods, and the models that they fit."""
