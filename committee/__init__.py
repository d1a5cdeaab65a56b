"""The Astral protocol, with no I/O, clock, randomness or model (the paper's Invariant 1).

A claim's states
----------------
Claims are ordered in blocks. Each member takes each claim through these states, and signs one ballot for all that it
has to say about a block after one event. `q` is the quorum, and `k` is the number of passes that a claim needs.

    state      the member                                          it ends with
    ordering   proposes and votes on blocks (`Orderer`)            a three-chain that commits the claim's block
    admitting  checks the evidence's hashes, and signs DA_ACK      q DA_ACKs; a defect makes the claim `invalid`
    attesting  signs PASS, FAIL, UNSURE, ABSTAIN or UNCHECKED,     q filings; a forged tool output makes it `fraud`, a
               then a COUNTER for a contradiction, or NO_COUNTER   quorum of FAILs `rejected`, of UNCHECKEDs `unchecked`
    window     witnesses each counter that arrives in time (CWIT)  every member's filing, or the window's timer
    triage     asks its model about each counter, and signs        q COUNTER_REJECTs for every counter; while one
               COUNTER_SUSTAIN or COUNTER_REJECT                   stands, the claim is `disputed`
    closing    signs NO_CHALLENGE, or DISSENT if it has ever seen  q NO_CHALLENGEs, which with k PASSes make it `stable`
               a counter to the claim sustained
    sealing    says no more, and signs who said what (SEAL)        q SEALs, after which no vote can be removed
`ClaimState` holds these steps, `BlockState` a block's claims, and `Member` all open blocks. Members, the keyless
`Recorder` and the auditor all count with `Tally`, whose `verdict` is the one place that derives an outcome.
Each sentence of a longer text is a claim of its own, and `rows.py` makes one verdict of theirs.
The driver's duties
-------------------
A member only turns an event into effects. Whoever drives it must:

1. Make it with the log of what it persisted before, and give it a `Tick`. On a network that loses messages, give it
   one every so often.
2. Give each `Batch` to every member, and tell the recorder to expect it.
3. Write each `Persist` to disk before any later `Send` leaves, or a restart could make the member equivocate.
4. Deliver each `Send` to its seat, or with no seat given, to the other members and to the recorder.
5. Answer each `Judge` with one `Judged`, which has an `Answer` for each of its questions.
6. Hand back the deadline of each `SetTimer` once its time has passed.
7. Keep each `Remember` on disk for the member's key, and answer its `Recall` from that in every run.
8. Deliver each `Forward`, if the member has a way to those seats that does not lead through the coordinator.
9. Give the recorder's `Sealing` until a block is sealed. Store its record, and only then give `Retire`, after which
   members forget its claims. After the last block, give a `Closing` until a quorum has signed it.
    while inbox:
        for effect in member.handle(inbox.pop(0)):
            match effect:
                case Persist(entry): log.append(entry)
                case Send(message, to): network.send(message, to)
                case Judge(height, questions): inbox.append(Judged(height, model.answer(questions)))
                case SetTimer(after_ms, deadline): clock.after(after_ms, inbox.append, deadline)
"""
