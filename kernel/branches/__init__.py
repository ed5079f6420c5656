"""Speculation: routers and variants, and how far their branches run."""
