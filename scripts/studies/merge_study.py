"""Counts how a committee judges partials: for each notice, a true one and three with one wrong field each.

Usage: python scripts/studies/merge_study.py COMMITTEE. The notices and their answers are model-written.
"""

import sys
from collections import Counter
from typing import Any

from nacl.signing import SigningKey

from farm.api import open_committee, read_task, sign_partial

# A notice, and for each field its sentence, its true value and a wrong one.
NOTICES: dict[str, dict[str, tuple[str, Any, Any]]] = {
    "The library opens at 10:00 and closes at 18:00. Members may borrow 12 books.": {
        "opening_time": ("The library opens at $value.", "10:00", "08:00"),
        "closing_time": ("The library closes at $value.", "18:00", "21:00"),
        "loan_limit": ("Members may borrow $value books.", 12, 20),
    },
    "Release 4.2 needs Python 3.11. It ships on Tuesday, under the MIT licence.": {
        "python_version": ("The release needs Python $value.", "3.11", "3.8"),
        "release_day": ("It ships on $value.", "Tuesday", "Friday"),
        "licence": ("Its licence is $value.", "MIT", "GPL"),
    },
    "Invoice 881 is for 340 euros. Pay it by bank transfer within 30 days.": {
        "amount": ("The invoice is for $value.", "340 euros", "430 euros"),
        "payment_method": ("It is to be paid by $value.", "bank transfer", "gift card"),
        "deadline": ("It is due within $value.", "30 days", "3 days"),
    },
    "The outage began in the Oslo region when a certificate expired. It lasted 50 minutes.": {
        "region": ("The outage began in $value.", "Oslo", "Madrid"),
        "cause": ("It was caused by $value.", "an expired certificate", "a power cut"),
        "duration": ("It lasted $value.", "50 minutes", "5 hours"),
    },
    "Bake the loaf for 40 minutes at 220 degrees, on the lowest shelf.": {
        "baking_time": ("The loaf bakes for $value.", "40 minutes", "15 minutes"),
        "temperature": ("The oven is at $value.", "220 degrees", "120 degrees"),
        "shelf": ("It goes on the $value shelf.", "lowest", "highest"),
    },
    "The night train to Vienna leaves from platform 9. It has a dining car, and arrives at dawn.": {
        "destination": ("The train goes to $value.", "Vienna", "Prague"),
        "platform": ("It leaves from platform $value.", 9, 2),
        "arrival": ("It arrives at $value.", "dawn", "noon"),
    },
}

key = SigningKey.generate()
with open_committee(sys.argv[1]) as committee:
    for is_worded in (True, False):
        counts = Counter[tuple[str, str]]()
        for notice, fields in NOTICES.items():
            wording = {name: sentence for name, (sentence, _, _) in fields.items() if is_worded}
            branches = {"only": bytes(key.verify_key).hex()}
            task = read_task({"name": "study", "branches": branches, "evidence": notice, "wording": wording})
            true = {name: value for name, (_, value, _) in fields.items()}
            versions = [true, *(true | {name: wrong} for name, (_, _, wrong) in fields.items())]
            record = committee.merge(task, [sign_partial(task, key, version) for version in versions])
            discarded = {each.partial for each in record.discarded}
            for partial in record.partials:
                ending = "discarded" if partial.hash in discarded else "attested"
                counts["true" if partial.fields == true else "wrong", ending] += 1
        print("With wording:" if is_worded else "Without:", dict(sorted(counts.items())))
