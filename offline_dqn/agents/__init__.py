"""Networks, heads, losses and algorithms."""
