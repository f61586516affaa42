"""Postern beside other proxies, in the lab. README.md gives the method."""
