"""The `export` and `import` commands."""
