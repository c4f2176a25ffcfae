"""What one release may do that another could not."""
