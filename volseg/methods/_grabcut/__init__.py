"""GrabCut (Rother, Kolmogorov and Blake 2004): the object in a box."""
