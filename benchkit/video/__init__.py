"""Probing, pairing, checking and measuring video, all through ffmpeg as a subprocess."""
