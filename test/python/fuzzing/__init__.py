"""Differential testing on seeded random programs. See docs/development.md."""
