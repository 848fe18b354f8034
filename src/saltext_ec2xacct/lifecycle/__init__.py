"""Creating, replacing and destroying one host."""
