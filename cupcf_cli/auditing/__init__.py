"""Explain a published table by running its methods under every variant of the protocol that the paper leaves open."""
