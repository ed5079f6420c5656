"""Hooks: their base class, the chain that runs them, and the checks of what they return."""
