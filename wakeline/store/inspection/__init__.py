"""Reads and clean-up for operators' tools."""
