"""An auditor written from docs/formats.md, with no code of the product, to keep that page true."""

from collections import defaultdict
from decimal import Decimal
from itertools import pairwise

import wasmtime
from blake3 import blake3
from cbor2 import dumps
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

raw = bytes.fromhex
MILLION = 10**6
VOTES = ("PASS", "FAIL", "UNSURE")
WORST_FIRST = "invalid- fraud+ rejected+ disputed- rejected- tentative- stable+ unchecked+"
PARTLY_READ = "; no member read all of the evidence"
NOTES = {
    "mismatch": "found another number, sign, unit, comparison or name in the evidence",
    "language": "cannot read its language",
    "characters": "cannot read some of its signs or letters",
    "split": "would cut the text into other sentences",
}


class Failed(Exception):
    """Its argument is the check."""


def need(condition, check):
    if not condition:
        raise Failed(check)


def h(domain, value):
    return blake3(dumps([f"astral/{domain}", value], canonical=True)).digest()


def node(*parts):
    return blake3(bytes([len(parts) - 1]) + b"".join(parts)).digest()


def split(size):
    return 1 << (size - 1).bit_length() - 1


def root(leaves):
    if len(leaves) == 1:
        return node(*leaves)
    return node(root(leaves[: split(len(leaves))]), root(leaves[split(len(leaves)) :]))


def climb(leaf, size, index, path):
    if size == 1:
        return node(leaf)
    left, sibling = split(size), raw(path[-1])
    if index < left:
        return node(climb(leaf, left, index, path[:-1]), sibling)
    return node(sibling, climb(leaf, size - left, index - left, path[:-1]))


def values(document, names):
    """A name that ends in * is of bytes."""
    return [raw(document[name[:-1]]) if name[-1] == "*" else document[name] for name in names.split()]


def block_hash(block):
    return h("block", values(block, "height view parent* parent_view payload* size counters*"))


def roster_hash(roster):
    binary = ("public_key", "calibration", "adapter")
    seats = [seat | {key: raw(seat[key]) for key in binary if seat.get(key)} for seat in roster["members"]]
    return h("roster", roster | {"members": seats, "policies": [*map(raw, roster["policies"])]})


def origin_address(origin, passages):
    document = values(origin["document"], "name bytes_hash* text_hash* passages_root* passages")
    need(climb(passages[origin["passage"]], document[4], **origin["in_document"]) == document[3], "evidence")
    need(climb(h("document", document), origin["set_size"], **origin["in_set"]).hex() == origin["set_root"], "evidence")
    inner, outer = ([origin[key]["index"], [*map(raw, origin[key]["path"])]] for key in ("in_document", "in_set"))
    return h("origin", [origin["passage"], document, inner, *values(origin, "set_root* set_size"), outer])


def addresses(evidence):
    passages = [h("passage", values(each, "text title url")) for each in evidence["passages"]]
    call, page = "module* input passage output_hash* page", "text title url fetched media_type etag last_modified raw*"
    lineage = [h("tool-call", values(each, call)) for each in evidence["tool_calls"]]
    lineage += [h("page", values(each, page)) for each in evidence["pages"]]
    lineage += [h("module", raw(each)) for each in evidence["modules"]]
    lineage += [origin_address(each, passages) for each in evidence.get("origins", ())]
    return passages, lineage + [h("gap", values(each, "count listing*")) for each in evidence.get("gaps", ())]


def is_forged(call, evidence):
    [module] = (raw(each) for each in evidence["modules"] if blake3(raw(each)).hexdigest() == call["module"])
    store, arguments = wasmtime.Store(), []
    tool = wasmtime.Instance(store, wasmtime.Module(store.engine, module), []).exports(store)
    for data in (call["input"].encode(), evidence["pages"][call["page"]]["text"].encode()):
        tool["memory"].write(store, data, start := tool["alloc"](store, len(data)))
        arguments += [start, len(data)]
    start, size = divmod(tool["run"](store, *arguments), 2**32)
    return blake3(bytes(tool["memory"].read(store, start, start + size))).hexdigest() != call["output_hash"]


class Auditor:
    """For bundles whose claims are admissible, and whose statements are well formed."""

    def __init__(self, bundle, roster):
        self.bundle, self.proof, self.members = bundle, bundle["proof"], roster["members"]
        self.rules, self.evidence, self.n = bundle["policy"]["rules"], self.proof["evidence"], len(self.members)
        self.f = (self.n - 1) // 3
        self.q = (self.n + self.f) // 2 + 1
        self.k, self.block = self.rules.get("k") or self.q, self.proof["commit"]["chain"][0]["block"]
        need(roster_hash(roster).hex() == bundle["roster"], "roster")
        need(h("policy", bundle["policy"]).hex() in roster["policies"], "policy")

    def audit(self):
        parts = [self.proof, *self.proof.get("later_sentences", ())]
        subjects = self.subjects(parts)
        self.check_commit()
        for part, subject in zip(parts, subjects, strict=True):
            need(climb(subject, self.block["size"], **part["inclusion"]).hex() == self.block["payload"], "ordering")
        derived = self.row(verdicts := [self.verdict(*each) for each in zip(parts, subjects, strict=True)])
        if PARTLY_READ not in derived["reason"] and any(PARTLY_READ in its["reason"] for its in verdicts):
            derived["reason"] += PARTLY_READ
        need(all(self.bundle[key] == value for key, value in derived.items() if key in self.bundle), "outcome")

    def subjects(self, parts):
        (passages, lineage), response, found = addresses(self.evidence), self.proof.get("response"), []
        if response:
            text, edges = response["text"], [0, *(edge for span in response["sentences"] for edge in span), None]
            need(not "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)).strip(), "evidence")
            need([text[a:b] for a, b in response["sentences"]] == [it["decision"]["claim"] for it in parts], "evidence")
        for at, decision in enumerate(part["decision"] for part in parts):
            place = [h("response", values(response, "text sentences question checks_all")), at] if response else []
            context = h("context", [self.bundle["id"], decision["claim"], passages + lineage, *place])
            hashes = [h("policy", self.bundle["policy"]), root(passages + lineage), context]
            need(values(decision, "policy_hash* afs_root* context_hash*") == hashes, "evidence")
            found.append(h("decision", [decision["claim"], passages, lineage, *hashes]))
        return found

    def verify(self, key, signature, block, size, top, check):
        scope = "astral/ballot", f"astral/{self.bundle['version']}", *values(self.bundle, "roster* instance*")
        try:
            VerifyKey(raw(key)).verify(dumps([*scope, block["height"], block["view"], size, top]), raw(signature))
        except BadSignatureError as error:
            raise Failed(check) from error

    def check_quorum(self, votes, kind, subject, block, check):
        need(len(votes) == len({vote["signer"] for vote in votes}) >= self.q, check)
        top = node(dumps([kind, subject, None, None, None, []]))
        for vote in votes:
            self.verify(self.members[vote["signer"]]["public_key"], vote["signature"], block, 1, top, check)

    def check_commit(self):
        blocks = [qc["block"] for qc in self.proof["commit"]["chain"]]
        need(all(raw(b["parent"]) == block_hash(a) and b["view"] > a["view"] for a, b in pairwise(blocks)), "commit")
        need(len(blocks) >= 3 and blocks[-1]["view"] == blocks[-3]["view"] + 2, "commit")
        for qc in self.proof["commit"]["chain"]:
            self.check_quorum(qc["votes"], "VOTE", block_hash(qc["block"]), qc["block"], "commit")

    def statements(self, part, subject):
        seats, found = {seat["public_key"]: at for at, seat in enumerate(self.members)}, []
        for said in part["statements"]:
            need(said["signer"] in seats, "signer")
            fields = "filer passage confidence set_aside" + " grounds" * ("grounds" in said)
            leaf = dumps([said["kind"], subject, *values(said, fields)])
            top = climb(leaf, said["ballot_size"], **said["inclusion"])
            need(top.hex() == said["ballot_root"], "path")
            self.verify(said["signer"], said["signature"], self.block, said["ballot_size"], top, "signature")
            need(all((each["signer"], each["leaf"]) != (said["signer"], leaf) for each in found), "statement")
            found.append(said | {"seat": seats[said["signer"]], "leaf": leaf})
        return found

    def check_seal(self, part, signers, statements):
        masks = {key: sum(1 << seat for seat in seats) for key, seats in signers.items()}
        leaf = dumps(sorted([*key, mask.to_bytes((self.n + 7) // 8, "little")] for key, mask in masks.items()))
        if self.bundle["version"] > 2:
            leaf += blake3(b"".join(sorted(bytes([said["seat"]]) + said["leaf"] for said in statements))).digest()
        need("seal" in self.proof, "seal")
        top = climb(leaf, self.block["size"], part["inclusion"]["index"], part["seal_path"])
        need(top.hex() == self.proof["seal"]["subject"], "seal")
        self.check_quorum(self.proof["seal"]["votes"], "SEAL", top, self.block, "seal")

    def verdict(self, part, subject):
        statements, signers = self.statements(part, subject), defaultdict(set)
        for said in statements:
            signers[said["kind"], said["filer"], None if said["filer"] is None else said["passage"]].add(said["seat"])
        if self.bundle["version"] > 1:
            self.check_seal(part, signers, statements)

        def seats(*kinds):
            return {said["seat"] for said in statements if said["kind"] in kinds}

        outcome, certified, reason, certificates = self.outcome(signers, seats)
        heard = seats(*VOTES, "ABSTAIN", "UNCHECKED", "FRAUD") & seats("COUNTER", "NO_COUNTER")
        unheard = [seat["name"] for at, seat in enumerate(self.members) if at not in heard]
        found = {"outcome": outcome, "certified": certified, "reason": reason, "certificates": certificates}
        found |= {"unheard": unheard, "score": None, "quote": None, "source": None, "finding": None}
        if self.bundle["version"] == 1 or outcome in ("fraud", "unchecked"):
            return found
        found |= self.finding(found, statements) | self.score(statements)
        if (
            (outcome, certified) == ("rejected", True)
            and "gaps" in self.evidence
            and found["finding"] != "contradicted"
        ):
            found["certified"] = False
            found["reason"] += "; a file or page that could not be read may support it"
        grounded = [said for said in statements if said["kind"] in VOTES and "grounds" in said]
        if self.bundle["version"] > 2 and grounded and not any(map(self.read_all, grounded)):
            found["reason"] += PARTLY_READ
        return found

    def read_all(self, vote):
        read = {(at, place) for at, start, end in vote["grounds"][2] + vote["set_aside"] for place in range(start, end)}
        return all(
            character.isspace() or (at, place) in read
            for at, passage in enumerate(self.evidence["passages"])
            for place, character in enumerate(passage["text"], len(passage["title"]) + 2 if passage["title"] else 0)
        )

    def outcome(self, signers, seats):
        n, f, q, k = self.n, self.f, self.q, self.k
        held, passed, failed, unchecked, closed, dissent = (
            len(seats(kind)) for kind in ("DA_ACK", "PASS", "FAIL", "UNCHECKED", "NO_CHALLENGE", "DISSENT")
        )
        family = [seat["family"].strip().casefold() for seat in self.members]
        needed = min(f + 1, len(set(family))) if self.rules["diversity"] else 1
        families, answered = len({family[seat] for seat in seats("PASS")}), len(seats(*VOTES))
        filed, witnessed, dismissed = (
            {key[1:] for key, its in signers.items() if key[0] == kind and len(its) >= least}
            for kind, least in (("COUNTER", 1), ("CWIT", q), ("COUNTER_REJECT", q))
        )
        standing, against = len((witnessed | (filed if closed < q else set())) - dismissed), max(q, n + f + 1 - k)
        has = {"CommitQC": True, "DAQC": held >= q, "SemQC": passed >= k and families >= needed}
        has |= {"FailQC": self.rules["fail_qc"] and failed >= against, "UncheckedQC": unchecked >= against}
        is_open = not (has["FailQC"] or has["UncheckedQC"])
        has |= {"CounterQC": witnessed and is_open, "CRQC": dismissed and is_open, "NCC": closed >= q}
        has["StableQC"], passes = has["DAQC"] and has["SemQC"] and has["NCC"], f"{passed} of {n} passed it"
        if forged := [call["passage"] for call in self.evidence["tool_calls"] if is_forged(call, self.evidence)]:
            reason = (
                f"its tool, run again, does not give passage {forged[0] + 1}; {len(seats('FRAUD'))} of {n} demanded it"
            )
            return "fraud", True, reason, ["CommitQC", *["DAQC"] * has["DAQC"], "FraudProof"]
        stand = "1 counter stands" if standing == 1 else f"{standing} counters stand"
        rows = [
            (held < q, "tentative", False, f"{held} of {n} hold the evidence; it takes {q}"),
            (has["StableQC"], "stable", True, f"{passes}, and {closed} closed it"),
            (has["FailQC"], "rejected", True, f"{failed} of {n} failed it"),
            (has["UncheckedQC"], "unchecked", True, f"{unchecked} of {n} found that it asserts nothing"),
            (standing, "disputed", False, f"{passes}, and {stand}"),
            (dissent and closed < q, "disputed", False, f"{passes}, and {dissent} saw a counter to it sustained"),
            (answered < q, "tentative", False, f"{answered} of {n} answered; it takes {q}"),
            (passed < k, "rejected", False, f"{passes}; it takes {k}"),
            (
                families < needed,
                "rejected",
                False,
                f"{passes}, but from {families} of the {needed} families that it takes",
            ),
            (True, "tentative", False, f"{passes}, but {closed} closed it; it takes {q}"),
        ]
        return *next(row[1:] for row in rows if row[0]), [name for name, holds in has.items() if holds]

    def finding(self, verdict, statements):
        def count(finding):
            return len({said["seat"] for said in statements if said.get("grounds", [None])[0] == finding})

        if verdict["outcome"] == "stable":
            return {"finding": "supported"}
        if not verdict["certified"]:
            notes = (f"{count(finding)} {note}" for finding, note in NOTES.items() if count(finding))
            return {"reason": "; ".join([verdict["reason"], *notes])}
        for finding, note in (("contradicted", "contradicts it"), ("silent", "is silent on it")):
            if count(finding) > self.f:
                return {"finding": finding, "reason": f"{verdict['reason']}; the evidence {note}"}
        return {}

    def score(self, statements):
        votes = [
            said | {"score": MILLION - said["confidence"] if said["kind"] == "FAIL" else said["confidence"]}
            for said in statements
            if said["kind"] in VOTES
        ]
        lowest = {said["seat"]: said for said in sorted(votes, key=lambda it: (it["score"], it["leaf"]), reverse=True)}
        if len(ranked := sorted(lowest.values(), key=lambda it: (-it["score"], it["seat"]))) < self.k:
            return {}
        vote = ranked[self.k - 1]
        found = {"score": float(Decimal(vote["score"]) / MILLION)}
        if span := vote.get("grounds", [None, None])[1]:
            (_, start, end), passage = span, self.evidence["passages"][span[0]]
            title = f"{passage['title']}: " if passage["title"] else ""
            found["quote"] = (title + passage["text"])[max(start, len(title)) if end > len(title) else start : end]
            found["source"] = passage["url"] or passage["title"] or None
        return found

    def row(self, verdicts):
        def rank(verdict):
            return WORST_FIRST.index(verdict["outcome"] + "-+"[verdict["certified"]]), verdict["score"] or 0

        claim, response, count = self.proof["decision"]["claim"], self.proof.get("response"), len(verdicts)
        spans = response["sentences"] if response else [[len(claim) - len(claim.lstrip()), len(claim.rstrip())]]
        sentences = [
            {"start": start, "end": end}
            | {key: its[key] for key in ("outcome", "certified", "score", "quote", "source")}
            for (start, end), its in zip(spans, verdicts, strict=True)
        ]
        worst, checked = min(verdicts, key=rank), sum(its["outcome"] != "unchecked" for its in verdicts)
        row = worst | {
            "sentences": sentences,
            "unheard": [*dict.fromkeys(n for its in verdicts for n in its["unheard"])],
        }
        if count == 1 or row["outcome"] == "fraud":
            return row
        if row["outcome"] == "unchecked":
            return row | {"reason": f"none of its {count} sentences asserts anything"}
        if row["outcome"] == "stable":
            return row | {"reason": f"{checked} of its {count} sentences assert something, and all hold"}
        lowest = min((its["score"] for its in verdicts if its["score"] is not None), default=None)
        return row | {"reason": f"sentence {verdicts.index(worst) + 1} of {count}: {row['reason']}", "score": lowest}
