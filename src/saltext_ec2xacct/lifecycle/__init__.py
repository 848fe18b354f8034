"""Creating and destroying one host."""
