"""Finds text in evidence that addresses the reader, so that members can set it aside."""
