"""Quorum arithmetic."""


def fault_bound(n: int) -> int:
    """f: the most faulty members that n members tolerate."""
    return (n - 1) // 3


def quorum_size(n: int) -> int:
    """q: the smallest size at which any two sets share an honest member. It is 2f+1 when n = 3f+1."""
    return (n + fault_bound(n)) // 2 + 1


def attestation_range(n: int) -> range:
    """The values of k that keep an honest member in every SemQC."""
    return range(fault_bound(n) + 1, n + 1)


def fail_quorum_size(n: int, k: int) -> int:
    """So many FAIL votes share an honest member with any k PASS votes, so the two cannot coexist."""
    return max(quorum_size(n), n + fault_bound(n) + 1 - k)
