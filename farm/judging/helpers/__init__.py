"""The small models that work for every member: the screen, the tagger and the retriever."""
