"""Content-addressed evidence: hashes, Merkle trees, snapshots, decision objects and their store."""
