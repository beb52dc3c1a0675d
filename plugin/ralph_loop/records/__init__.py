"""What is kept about each loop, outside the work tree."""
