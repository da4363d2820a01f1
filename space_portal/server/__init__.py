"""Daphne with streamed request bodies, back-pressure in both directions, and limits on slow clients."""
