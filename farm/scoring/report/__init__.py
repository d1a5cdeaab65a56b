"""A score as a page that works offline."""
