"""What is stored: events, the commits that hold them, and the commands that wait in an inbox."""
