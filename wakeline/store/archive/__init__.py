"""What a namespace keeps in object storage: segments of logs, and files."""
