"""What the product is measured beside. Each runs as it comes, from an environment of its own."""
