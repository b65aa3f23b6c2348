"""Any model as a classifier over any class names."""
