"""Pin: folders of documents, which are indexed and searched, and live pages, which are fetched once."""
