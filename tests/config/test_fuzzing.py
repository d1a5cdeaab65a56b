"""A bad committee or policy file gets a message, and never a traceback."""

from pathlib import Path

import pytest
from hypothesis import given

from farm.config.committees import load_committee
from farm.config.files import SHIPPED
from farm.config.policies import load_policy
from farm.errors import InputError
from tests.support.fuzzing import damaged, fuzzing


@fuzzing
@given(damaged([(SHIPPED / name).read_bytes() for name in ("committees/small.toml", "policies/default.toml")]))
def test_configs(data):
    Path("c.toml").write_bytes(data)
    with pytest.raises(InputError):
        load_committee("c.toml"), load_policy("c.toml")
