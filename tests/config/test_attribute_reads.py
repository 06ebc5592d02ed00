"""The bytecode search that finds a plug-in's side inputs, and its reads of `users.codes`."""

import pytest

from cupcf_cli.config.side_inputs import iterate_attribute_reads


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("return users.codes", [("users", "codes", True)]),
        ("return self[users.codes]", [("users", "codes", True)]),
        ("model = self.model; return users.codes", [("users", "codes", True)]),
        ("return users.codes, lambda: users", [("users", "codes", True)]),
        ("return self.users.codes", [("users", "codes", False)]),
        ("return users.matrix", []),
    ],
)
def test_attribute_read_names_its_receiver(source, expected):
    namespace = {}
    exec(f"def score(self, users): {source}", namespace)
    assert list(iterate_attribute_reads(namespace["score"].__code__, {"codes"})) == expected
