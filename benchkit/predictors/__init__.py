"""Wrappers and functions, behind one interface with a module for each way of scoring."""
