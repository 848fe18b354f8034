"""EC2: moto, held to the rules of the real one."""
