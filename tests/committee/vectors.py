"""Makes the test vectors. To publish them anew: python -m tests.committee.vectors"""

import json
from dataclasses import astuple, replace

from committee.chain import GENESIS
from committee.counting import CountedRow
from committee.sealing import Closing
from committee.statements import Finding, Kind, Statement
from evidence_store.decision import Case
from evidence_store.hashing import encode, hash_bytes
from evidence_store.merkle import MerkleTree
from evidence_store.origin import Origin, PinnedDocument, set_hash
from evidence_store.response import Response
from evidence_store.snapshot import Snapshot, module_address
from evidence_store.unread import Gap, Unread
from tests.support.cli import REPOSITORY
from tests.support.network import DEFAULT, EVIDENCE, Network, key_of, opinion_of, quoted

PUBLISHED = REPOSITORY / "docs/vectors.json"
RULES = DEFAULT | {"k": None}
ANSWER = Response("Hello! 𝒳 opens at nine.\u00a0It never shuts.", ((0, 6), (7, 23), (24, 39)), "When?")
GAP = Gap.of([Unread("prices.pdf, page 2", "it is a scan")])
SCRIPTS = {
    "stable": "supported! supported supported:0.8 contradicted@1",
    "contradicted": "contradicted@1 contradicted@1 unsaid pass",
    "disputed": "pass pass fail fail@1",
    "unsure": "pass pass pass:0.6 mismatch:0.6",
    "unheard": "pass pass pass dead",
    "unreadable": "unsaid unsaid language characters",
}
_FIRST = "/proof/statements/0"
# The valid bundle, the check that must fail, and a JSON Patch operation.
BROKEN = [
    ("stable", "roster", "replace", "/roster", "00" * 32),
    ("stable", "policy", "replace", "/policy/rules/tau", 0.6),
    ("stable", "evidence", "replace", "/id", "18"),
    ("stable", "evidence", "replace", "/proof/evidence/passages/0/title", "Rumours"),
    ("answer", "evidence", "replace", "/proof/response/question", "Why?"),
    ("answer", "evidence", "remove", "/proof/later_sentences/1"),
    ("answer", "evidence", "replace", "/proof/evidence/origins/0/document/name", "other.txt"),
    ("incomplete", "evidence", "remove", "/proof/evidence/gaps"),
    ("stable", "commit", "remove", "/proof/commit/chain/2"),
    ("stable", "commit", "remove", "/proof/commit/chain/0/votes/0"),
    ("stable", "commit", "replace", "/instance", "00"),
    ("answer", "ordering", "replace", "/proof/inclusion/index", 1),
    ("stable", "signer", "replace", f"{_FIRST}/signer", "01" * 32),
    ("stable", "path", "replace", f"{_FIRST}/kind", "NO_CHALLENGE"),
    ("stable", "signature", "replace", f"{_FIRST}/signature", "00" * 64),
    ("stable", "statement", "copy", "/proof/statements/1", _FIRST),
    ("stable", "seal", "remove", _FIRST),
    ("stable", "seal", "remove", "/proof/seal/votes/0"),
    ("disputed", "outcome", "replace", "/outcome", "stable"),
    ("incomplete", "outcome", "replace", "/certified", True),
    ("stable", "outcome", "replace", "/score", 0.9),
    ("stable", "outcome", "replace", "/quote", "It never shuts."),
    ("unheard", "outcome", "remove", "/unheard/0"),
    ("unsure", "outcome", "replace", "/reason", "It holds."),
    ("contradicted", "outcome", "remove", "/certificates/2"),
    ("answer", "outcome", "replace", "/sentences/2/outcome", "stable"),
]


class _Answering(Network):
    def opinion(self, seat, question):
        return (Finding.NO_CLAIM, opinion_of("supported"), opinion_of("contradicted@1"))[question.case.position]


def retrieved():
    own = MerkleTree(EVIDENCE.addresses)
    document = PinnedDocument("hours.txt", hash_bytes(b"bytes"), hash_bytes(b"text"), own.root, own.size)
    whole = MerkleTree([document.address])
    origins = tuple(Origin(at, document, own.prove(at), whole.root, 1, whole.prove(0)) for at in range(2))
    return Snapshot(EVIDENCE.passages, origins=origins)


def _networks():
    def on(snapshot, response=None):
        def cases(network):
            case = Case.of("17", "The shop opens at nine.", snapshot, network.policy.hash)
            return case.in_sentences(response) if response else [case]

        return {"rules": RULES, "cases": cases}

    return {name: Network(script, rules=RULES) for name, script in SCRIPTS.items()} | {
        "one family": Network("pass pass pass unsaid", rules=RULES, families=["Straße", "STRASSE", " strasse ", "B"]),
        "incomplete": Network("unsaid unsaid unsaid unsaid", **on(replace(EVIDENCE, gaps=(GAP,)))),
        "fraud": Network("pass pass pass pass", **on(quoted("The shop never opens."))),
        "answer": _Answering("pass pass pass pass", **on(retrieved(), ANSWER)),
    }


def _hashes(network):
    """The CBOR is spelt out here, and the hash is the product's."""
    page, origin, decision = quoted(EVIDENCE.passages[0].text), retrieved().origins[0], network.case.decision
    block = network.record.commit.block
    closing = Closing(hash_bytes(b"input"), 1, (block.hash,))
    records = {"passage": EVIDENCE.passages[0], "tool-call": page.tool_calls[0], "page": page.pages[0]}
    found = {name: (astuple(each), each.address) for name, each in records.items()} | {
        "module": (b"(module)", module_address(b"(module)")),
        "document": (origin.document.values, origin.document.address),
        "document-set": ((origin.set_root, 1), set_hash(origin.set_root, 1)),
        "origin": (origin.values, origin.address),
        "gap": (astuple(GAP), GAP.address),
        "response": (astuple(ANSWER), ANSWER.hash),
        "context": (("17", decision.claim, decision.evidence_pointers), decision.context_hash),
        "decision": (astuple(decision), decision.hash),
        "policy": (network.policy.document, network.policy.hash),
        "roster": (network.roster.model_dump(), network.roster.hash),
        "counters": ([], GENESIS.block.counters),
        "block": (astuple(block), block.hash),
        "closing": (astuple(closing), closing.hash),
    }
    return [
        {"domain": f"astral/{name}", "cbor": encode((f"astral/{name}", value)).hex(), "hash": its.hex()}
        for name, (value, its) in found.items()
    ]


def vectors():
    networks = {name: network.run() for name, network in _networks().items()}
    first, tree = networks["stable"], MerkleTree([bytes([at]) for at in range(5)])
    ballot = first.signer(0).sign(1, 1, [Statement(Kind.PASS, first.case.decision.hash, None, 0, 900_000)])
    return {
        "hashes": _hashes(first),
        "trees": [
            {
                "leaves": [f"{at:02x}" for at in range(5)],
                "root": tree.root.hex(),
                "path_of_leaf_2": [each.hex() for each in tree.prove(2).path],
            }
        ],
        "ballots": [
            {
                "seed": bytes(key_of(0)).hex(),
                "leaf": ballot.leaves[0].hex(),
                "signed_bytes": first.scope.signed_bytes(1, 1, 1, ballot.tree.root).hex(),
                "signature": ballot.signature.hex(),
            }
        ],
        "valid": [
            {
                "name": name,
                "roster": json.loads(its.roster.to_json()),
                "bundle": json.loads(CountedRow(tuple(its.counted_claims)).bundle(its.scope, its.policy).to_json()),
            }
            for name, its in networks.items()
        ],
        "broken": [
            {"of": name, "check": check, "patch": [{"op": op, "path": path} | _operand(op, *rest)]}
            for name, check, op, path, *rest in (*BROKEN, *_after_the_seal(first))
        ],
    }


def _after_the_seal(network):
    """The first member signs another PASS."""
    statements = json.loads(network.bundle().to_json())["proof"]["statements"]
    key = network.roster.members[0].public_key.hex()
    [at] = (at for at, said in enumerate(statements) if (said["signer"], said["kind"]) == (key, "PASS"))
    ballot = network.signer(0).sign(1, 1, [Statement(Kind.PASS, network.case.decision.hash, None, 1, 990_000)])
    other = {"signer": key, "kind": "PASS", "filer": None, "passage": 1, "confidence": 990_000, "set_aside": []}
    other |= {"inclusion": {"index": 0, "path": []}, "ballot_root": ballot.tree.root.hex(), "ballot_size": 1}
    other |= {"signature": ballot.signature.hex()}
    return [("stable", "seal", op, f"/proof/statements/{at}", other) for op in ("replace", "add")]


def _operand(op, value=None):
    return {"replace": {"value": value}, "add": {"value": value}, "copy": {"from": value}, "remove": {}}[op]


if __name__ == "__main__":
    # One vector a line.
    kinds = (f'"{kind}": [\n' + ",\n".join(map(json.dumps, its)) + "\n]" for kind, its in vectors().items())
    PUBLISHED.write_text("{\n" + ",\n".join(kinds) + "\n}\n")
