"""PDF, which stores only where each letter is drawn."""
