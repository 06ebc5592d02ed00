"""Typed options, the config schema, config files, and the syntax of method specs."""
