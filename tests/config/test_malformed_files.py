"""A bad committee or policy file gets a message, and never a traceback."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path

import tomli_w
from hypothesis import given

from committee.policy import Policy
from farm.config.committees import committee_toml, load_committee
from farm.config.files import SHIPPED
from farm.config.policies import load_policy
from farm.errors import InputError
from tests.support.fuzzing import altered, damaged, fuzzing


def documents(kind):
    return [path.read_bytes() for path in sorted((SHIPPED / kind).iterdir())]


def files(kind):
    """Damaged bytes seldom parse, so sound TOML with one wrong value is tried too."""
    parsed = [tomllib.loads(data.decode()) for data in documents(kind)]
    return damaged(documents(kind)) | altered(parsed).map(as_toml).filter(bool)


def as_toml(document):
    with suppress(TypeError, UnicodeEncodeError):
        return tomli_w.dumps(document).encode()


@fuzzing
@given(files("committees"))
def test_a_committee_file_is_refused_by_name_or_can_be_written_again(data):
    Path("c.toml").write_bytes(data)
    try:
        committee = load_committee("c.toml")
    except InputError as error:
        assert "c.toml" in str(error)
    else:
        Path("c.toml").write_text(committee_toml(committee.assessors))
        assert load_committee("c.toml").assessors == committee.assessors


@fuzzing
@given(files("policies"))
def test_a_policy_file_is_refused_by_name_or_has_a_hash(data):
    Path("p.toml").write_bytes(data)
    try:
        policy = load_policy("p.toml")
    except InputError as error:
        assert "p.toml" in str(error)
    else:
        assert Policy(json.loads(json.dumps(policy.committed().document))).hash == policy.committed().hash
