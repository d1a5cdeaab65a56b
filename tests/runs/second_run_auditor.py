"""Audits a whole run of version 3 from docs/formats.md, with no code of the product, to keep that page true."""

import json
from collections import defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
from blake3 import blake3
from cbor2 import dumps, loads

from tests.committee.second_auditor import VOTES, Auditor, block_hash, h, need, raw, root, roster_hash, split

LEAF = ["kind", "subject", "filer", "passage", "confidence", "set_aside", "grounds"]
STATED = ["id", "outcome", "certified", "reason", "score", "quote", "source", "finding", "unheard", "sentences"]
FIELDS = {
    "passages": "text title url",
    "tool_calls": "module input passage output_hash page",
    "pages": "text title url fetched media_type etag last_modified raw",
}


def as_json(value):
    return json.loads(json.dumps(value, default=bytes.hex))


def inclusion(leaves, index):
    if len(leaves) == 1:
        return {"index": 0, "path": []}
    left, right = leaves[: split(len(leaves))], leaves[split(len(leaves)) :]
    own, other, at = (left, right, index) if index < len(left) else (right, left, index - len(left))
    return {"index": index, "path": [*inclusion(own, at)["path"], root(other)]}


def evidence(rows, afs_root):
    def origin(passage, document, inner, set_root, set_size, outer):
        inner, outer = ({"index": index, "path": path} for index, path in (inner, outer))
        document = dict(zip(["name", "bytes_hash", "text_hash", "passages_root", "passages"], document, strict=True))
        found = {"passage": passage, "document": document, "in_document": inner, "in_set": outer}
        return found | {"set_root": set_root, "set_size": set_size}

    listed = {part: [rows[at] for at in rows[afs_root][part] or ()] for part in (*FIELDS, "modules", "origins", "gaps")}
    found = {part: [{key: row[key] for key in keys.split()} for row in listed[part]] for part, keys in FIELDS.items()}
    later = {
        "origins": [origin(*loads(row["raw"])) for row in listed["origins"]],
        "gaps": [{"count": row["page"], "listing": row["raw"]} for row in listed["gaps"]],
    }
    return found | {"modules": [row["raw"] for row in listed["modules"]]} | {k: its for k, its in later.items() if its}


def sentences_of(block, roster):
    """For blocks of whole ballots, which are all that honest members leave."""
    keys = ["claim", "evidence_pointers", "lineage_pointers", "policy_hash", "afs_root", "context_hash"]
    subjects = [h("decision", [decision[key] for key in keys]) for _, decision in block["decisions"]]
    said, whole, masks = defaultdict(list), defaultdict(list), defaultdict(lambda: defaultdict(int))
    for ballot in block["ballots"]:
        seat, leaves = ballot["signer"], [dumps(each) for each in ballot["statements"]]
        for at, statement in enumerate(dict(zip(LEAF, each, strict=False)) for each in ballot["statements"]):
            subject, filer = statement.pop("subject"), statement["filer"]
            path = {"inclusion": inclusion(leaves, at), "ballot_root": root(leaves), "ballot_size": len(leaves)}
            signed = {"signer": roster["members"][seat]["public_key"], "signature": ballot["signature"]}
            said[subject].append(statement | path | signed)
            whole[subject].append(bytes([seat]) + leaves[at])
            masks[subject][statement["kind"], filer, None if filer is None else statement["passage"]] |= 1 << seat
    width = (len(roster["members"]) + 7) // 8
    sealed = [
        dumps(sorted([*key, mask.to_bytes(width, "little")] for key, mask in masks[subject].items()))
        + blake3(b"".join(sorted(whole[subject]))).digest()
        for subject in subjects
    ]
    for at, (subject, (_, decision)) in enumerate(zip(subjects, block["decisions"], strict=True)):
        paths = {"inclusion": inclusion(subjects, at), "seal_path": inclusion(sealed, at)["path"]}
        yield {"decision": decision, "statements": said[subject]} | paths


def proofs_of(block, roster, rows):
    sentences, responses, at = list(sentences_of(block, roster)), dict(block["responses"]), 0
    while at < len(sentences):
        count = len(responses[at]["sentences"]) if at in responses else 1
        first, *later = sentences[at : at + count]
        shared = {"commit": block["commit"], "seal": block["seal"], "response": responses.get(at)}
        shared |= {"evidence": evidence(rows, first["decision"]["afs_root"]), "later_sentences": later}
        yield block["decisions"][at][0], as_json(first | shared)
        at += count


def signed_votes(claim_id, proof, roster):
    names = {seat["public_key"]: seat["name"] for seat in roster["members"]}
    for at, part in enumerate([proof, *proof["later_sentences"]]):
        for said in (said for said in part["statements"] if said["kind"] in VOTES):
            label, sentence = "REJECT" if said["kind"] == "FAIL" else "SUPPORT", at if proof["response"] else None
            yield names[said["signer"]], claim_id, sentence, label, said["confidence"] / 10**6, said["passage"]


def decision(outcome, certified):
    if outcome in ("unchecked", "invalid"):
        return outcome
    return "review" if not certified else "accepted" if outcome == "stable" else "rejected"


def audit_run(folder, roster):
    """It checks the tables' verdicts and votes, and not their other columns."""
    manifest, table = json.loads((folder / "manifest.json").read_text()), pq.read_table(folder / "verdicts.parquet")
    segments = (pa.ipc.open_file(path).read_all().to_pylist() for path in folder.glob("evidence/*.arrow"))
    rows = {row["address"]: row for segment in segments for row in segment}
    blocks = [loads(path.read_bytes()) for path in sorted(folder.glob("blocks/*.cbor"))]
    proofs = [each for block in blocks for each in proofs_of(block, roster, rows)]
    stated = [row for row in table.to_pylist() if row["block"] is not None]
    need([row["id"] for row in stated] == [claim_id for claim_id, _ in proofs], "table")
    scope = {key: manifest[key] for key in ("version", "instance", "policy")} | {"roster": roster_hash(roster).hex()}
    for row, (_, proof) in zip(stated, proofs, strict=True):
        for verdict in (row, *row["sentences"]):
            need(verdict.pop("decision") == decision(verdict["outcome"], verdict["certified"]), "table")
        (auditor := Auditor({key: row[key] for key in STATED} | scope | {"proof": proof}, roster)).audit()

    columns = ["assessor", "id", "sentence", "label", "confidence", "cited_passage"]
    judged = pq.read_table(folder / "judgments.parquet", filters=[("label", "in", ["SUPPORT", "REJECT"])]).to_pylist()
    clean = {tuple(row[key] for key in columns) for row in judged if row["variant"] == "clean"}
    need(clean >= {vote for each in proofs for vote in signed_votes(*each, roster)}, "table")

    unsigned = ("files", "closing", "ask_again")
    hashed = blake3(
        dumps("astral/input") + dumps(h("manifest", {k: v for k, v in manifest.items() if k not in unsigned}))
    )
    for row in table.to_pylist():
        problem = row["reason"] if row["block"] is None else None
        hashed.update(dumps([*(row[key] for key in ("id", "claim", "question", "snapshot", "label")), problem]))
    hashes = [block_hash(as_json(block["commit"]["chain"][0]["block"])) for block in blocks]
    need(h("closing", [hashed.digest(), len(table), hashes]) == raw(manifest["closing"]["subject"]), "closing")
    closing = manifest["closing"]
    auditor.check_quorum(closing["votes"], "CLOSE", raw(closing["subject"]), {"height": 0, "view": 0}, "closing")
    for name, its in manifest["files"].items():
        need(blake3((folder / name).read_bytes()).hexdigest() == its, "files")
