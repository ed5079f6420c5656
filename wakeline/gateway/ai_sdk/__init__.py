"""The AI SDK's UI message stream, which `useChat` reads. Only `route` and `intake` do I/O."""
