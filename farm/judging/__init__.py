"""Judge: from the members' questions to prompts, and from the models' judgments to assessments (V_infer)."""
