"""Agents that run elsewhere. To the kernel, each is a model with a profile."""
