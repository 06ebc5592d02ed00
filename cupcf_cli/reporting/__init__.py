"""Tables, figures and the reproduction report."""
