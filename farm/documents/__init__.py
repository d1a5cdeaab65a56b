"""Folders of documents as evidence: read once, indexed, and searched for each sentence."""
