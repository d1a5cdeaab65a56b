"""The paper's own sets of claims: three that are generated, and one on live evidence."""
