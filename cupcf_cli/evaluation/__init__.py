"""Test sets, negative sampling, metrics, and the significance test that compares methods."""
