"""Postern beside other proxies, in the lab. docs/performance.md gives the method."""
