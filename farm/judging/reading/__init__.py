"""How one member reads one row: the task, the choice of evidence, and the scorers."""
