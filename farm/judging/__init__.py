"""V_infer: from the questions of members to prompts, and from judgments to opinions."""
