"""Label street images and their laser scans by reasoning over both."""
