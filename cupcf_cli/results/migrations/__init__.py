"""Convert run directories of earlier formats as they are read."""
