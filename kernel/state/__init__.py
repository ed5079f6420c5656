"""A session's state, and the folds that build it from the log."""
