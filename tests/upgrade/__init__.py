"""Upgrades from earlier releases; tests/README.md describes the tests."""
