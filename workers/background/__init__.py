"""Work that needs no session's lease: intake, delivery, deletes and maintenance."""
