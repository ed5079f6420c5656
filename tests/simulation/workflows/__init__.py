"""Generated workflows. `programs` and `plain` import nothing of the product."""
