"""The worker: it claims sessions, and runs the model calls, tools and hooks that the kernel asks for."""
