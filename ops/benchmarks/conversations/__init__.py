"""Sessions of many turns on two processes, beside DBOS and LangGraph, and through HTTP."""
