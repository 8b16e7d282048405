"""VMAF of one pair, on a backend that has been seen to work."""
