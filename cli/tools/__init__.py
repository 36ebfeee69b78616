"""What the commands work with: cutting, reducing, drawing, watching and comparing programs."""
