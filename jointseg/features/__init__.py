"""What describes a region, a voxel or an edge: one file per family."""
