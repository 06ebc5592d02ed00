import pytest

from cupcf_cli.kernels import linalg
from cupcf_cli.models import sizing


@pytest.fixture(params=["float64", "float32"])
def tolerance(request, monkeypatch):
    """Fit in each dtype, as small and large catalogues are, and return the absolute tolerance that suits it."""
    is_float64 = request.param == "float64"
    monkeypatch.setattr(sizing, "MAX_FLOAT64_ITEMS", 10**6 if is_float64 else 0)
    monkeypatch.setattr(linalg, "BLOCK_SIZE", 7)  # Small matrices then have several blocks.
    return 1e-9 if is_float64 else 1e-4
