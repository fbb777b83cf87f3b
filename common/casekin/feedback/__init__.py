"""From reviewers' judgements to weights."""
