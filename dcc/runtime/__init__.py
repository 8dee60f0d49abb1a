"""Where work runs and where its intermediate tables are kept."""
