"""The built-in skills. They register by entry point, as any plugin does."""
