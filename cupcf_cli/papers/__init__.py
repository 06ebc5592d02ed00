"""The methods of the papers that this project reproduces, written to be read beside those papers."""
