"""What every method is built from: its inputs, the terms of its energy, their minimum, and the result."""
