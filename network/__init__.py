"""What sessions may reach, and what they did reach."""
