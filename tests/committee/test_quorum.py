from itertools import combinations

import pytest

from committee.policy import millionths
from committee.quorum import attestation_range, fail_quorum_size, fault_bound, quorum_size


def least_overlap(n, first, second):
    return min(len(set(range(first)) & set(other)) for other in combinations(range(n), second))


@pytest.mark.parametrize("n", range(1, 12))
def test_a_quorum_is_the_smallest_size_at_which_two_share_an_honest_member(n):
    f, q = fault_bound(n), quorum_size(n)
    assert 3 * f < n <= 3 * f + 3
    assert least_overlap(n, q, q) > f >= least_overlap(n, q - 1, q - 1)
    assert q <= n - f


def test_known_sizes():
    assert [quorum_size(n) for n in (1, 4, 5, 6, 7, 8, 13, 31, 100)] == [1, 3, 4, 4, 5, 6, 9, 21, 67]


@pytest.mark.parametrize("n", range(1, 12))
def test_a_fail_qc_and_a_sem_qc_share_an_honest_member(n):
    for k in attestation_range(n):
        assert least_overlap(n, k, fail_quorum_size(n, k)) > fault_bound(n)


def test_confidences_round_down_in_decimal():
    assert [millionths(p) for p in (0.7, 0.6999999, 0.57, 1e-7, 1.0)] == [700_000, 699_999, 570_000, 0, 10**6]
