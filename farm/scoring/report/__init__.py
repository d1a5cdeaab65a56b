"""A score as a typed report, as tables, and as a page that works offline."""
