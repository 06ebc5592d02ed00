"""Sequential recommenders, which score the next item from a time-ordered history."""
