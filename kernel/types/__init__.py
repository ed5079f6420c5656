"""The values that every layer shares: messages, agent definitions, plans, limits and errors."""
