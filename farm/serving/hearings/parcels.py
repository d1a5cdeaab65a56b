"""Opens what is sent to a hearing. A few bytes of CBOR can make a large object, so values are counted first."""

from collections.abc import Iterator
from http import HTTPStatus

from committee.codec import FormatError
from committee.events import Event
from farm.coordinator.remote.wire import FROM_PEERS, ORDERS, PARCEL, SentBatch, SentBlock
from farm.serving.limits import MAX_CBOR_LENGTH, MAX_CBOR_VALUES, MAX_MESSAGES, HttpError

_BYTES_A_VALUE = 32
# A hearing charges any message for this much, so a shorter one is not worth counting.
_SHORT_BYTES = 2**16
_STRINGS, _COLLECTIONS = (2, 3), (4, 5)
_LONGEST_SHORT_ARGUMENT, _EIGHT_BYTE_ARGUMENT = 23, 27


def events_of(parcel: bytes, *, is_from_a_peer: bool) -> Iterator[tuple[Event, int]]:
    """One at a time, each with the bytes that it is charged for."""
    try:
        _count_values(parcel, 1 + MAX_MESSAGES, f"a request takes at most {MAX_MESSAGES:,} messages")
        for data in PARCEL.loads(parcel):
            too_many = f"a message may have at most {MAX_CBOR_VALUES:,} values"
            values = _count_values(data, MAX_CBOR_VALUES, too_many) if len(data) > _SHORT_BYTES else 0
            sent = (FROM_PEERS if is_from_a_peer else ORDERS).loads(data)
            event = (
                sent.batch if isinstance(sent, SentBatch) else sent.forwarded if isinstance(sent, SentBlock) else sent
            )
            yield event, max(len(data), _BYTES_A_VALUE * values)
    except FormatError as error:
        raise HttpError(HTTPStatus.BAD_REQUEST, str(error)) from error


def _count_values(data: bytes, most: int, refusal: str) -> int:
    """Each value begins with a head (RFC 8949, section 3), and only a string's content is not made of more heads."""
    at = 0
    for count in range(most + 1):
        if at >= len(data):
            return count
        kind, argument = divmod(data[at], 32)
        at += 1
        if argument > _EIGHT_BYTE_ARGUMENT:
            raise FormatError("it has a value of no stated length")
        if argument > _LONGEST_SHORT_ARGUMENT:
            size = 1 << argument - _LONGEST_SHORT_ARGUMENT - 1
            argument, at = int.from_bytes(data[at : at + size]), at + size
        if kind in _STRINGS:
            at += argument
        elif argument > MAX_CBOR_LENGTH and kind in _COLLECTIONS:
            raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a list may have at most {MAX_CBOR_LENGTH:,} items")
    raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, refusal)
