"""The Python API. A command only parses its arguments, calls the API and prints the result."""
