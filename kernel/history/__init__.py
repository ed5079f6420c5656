"""The messages that a model is sent, and the edits, repairs and summaries that change them."""
