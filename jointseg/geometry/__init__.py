"""Cameras, projection, occlusion, neighbours and the ground."""
