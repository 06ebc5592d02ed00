"""Models on PyTorch, which the extra `neural` installs. Each is a `@method` class, as a plug-in is."""
