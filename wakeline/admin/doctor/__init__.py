"""The checks of a server and a namespace that `wakeline doctor` prints."""
