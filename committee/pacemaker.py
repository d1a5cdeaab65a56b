"""Which view a member is in (Algorithm 1, line 6)."""

from committee.quorum import fault_bound, quorum_size

# Entering a view, proposing, voting and announcing the QC take five delays, and catching up two more.
_DELAYS_A_VIEW = 8


def leader_of(view: int, n: int) -> int:
    return (view - 1) % n


class Pacemaker:
    """A timeout for one view stands for all before it, so one number for each seat is all that is kept."""

    def __init__(self, n: int, seat: int, delta_ms: int) -> None:
        self.view = 1
        self._seat = seat
        self._delta_ms = delta_ms
        self._given_up = [0] * n

    @property
    def given_up(self) -> int:
        return self._given_up[self._seat]

    def patience_ms(self, committed_view: int) -> int:
        """It grows for as long as nothing commits."""
        return self._delta_ms * (_DELAYS_A_VIEW + self.view - committed_view)

    def enter(self, view: int) -> None:
        self.view = max(self.view, view)

    def record_timeout(self, seat: int, view: int) -> None:
        self._given_up[seat] = max(self._given_up[seat], view)
        self.enter(self._reached_by(quorum_size(len(self._given_up))) + 1)

    @property
    def view_to_give_up(self) -> int | None:
        """Once an honest member has given up on a view, the others follow, so that all leave it together."""
        view = self._reached_by(fault_bound(len(self._given_up)) + 1)
        return view if view > self.given_up else None

    def _reached_by(self, members: int) -> int:
        return sorted(self._given_up)[-members]
