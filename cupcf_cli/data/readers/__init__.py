"""Parse ratings, user-item pairs and tables of values from files and DataFrames.

`formats` opens an input as a `RawTable`. `layout_inference` determines its `Layout` from a `TablePreview`, and the
long, matrix or list reader parses the rows. If the layout is ambiguous, `suggestions` searches for options that work.
"""
