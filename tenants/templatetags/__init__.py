"""Tags for the frame around every page."""
