"""Methods that cluster users."""
