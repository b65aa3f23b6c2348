"""Video-text encoders behind one interface, and their loading and export."""
